#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "wick/tensor.h"

// Names, broadcasting, type promotion, results and gradients follow PyTorch. The inputs of an op
// share a device. Arithmetic on f16 and bf16 is done in f32 and rounded once.
namespace wick {

// Creation.

Tensor full(const Shape& shape, Scalar value, DType dtype = DType::f32,
            Device device = Device::cpu());
Tensor zeros(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
Tensor ones(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
Tensor full_like(const Tensor& x, Scalar value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor eye(std::int64_t size, DType dtype = DType::f32, Device device = Device::cpu());
/// 0, 1, ..., end - 1.
Tensor arange(std::int64_t end, DType dtype = DType::i64, Device device = Device::cpu());
/// The dtype is i64 for three integers, and else f32, unless it is given.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = Device::cpu());
Tensor linspace(double start, double end, std::int64_t steps, DType dtype = DType::f32,
                Device device = Device::cpu());

// Elementwise.

Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
Tensor softplus(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x);
/// GELU's tanh approximation.
Tensor gelu_tanh(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

// One of the two operands may be a number.

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
/// These two are Python's // and %. For integers, a divisor of 0 gives 0.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);
Tensor pow(const Operand& a, const Operand& b);
Tensor atan2(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// Bitwise for integers, and logical for bools.
Tensor operator~(const Tensor& x);
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);

Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);

/// Both may be numbers.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);
/// One of the bounds may be left out, as `{}`.
Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max = {});

// Reductions.

/// One dimension, or several in braces. None stands for all.
class Dims {
 public:
  Dims() = default;
  Dims(int dim) : dims_{dim} {}
  Dims(std::initializer_list<std::int64_t> dims) : dims_(dims) {}
  explicit Dims(const Shape& dims) : dims_(dims) {}

  const Shape& list() const { return dims_; }

 private:
  Shape dims_;
};

Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Divides by the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, bool keepdim = false, double correction = 1);
Tensor std_dev(const Tensor& x, const Dims& dims = {}, bool keepdim = false, double correction = 1);

// Along one dimension.

/// The first of equals. Without `dim`, the index is into the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);

struct ValuesAndIndices {
  Tensor values, indices;
};

ValuesAndIndices max(const Tensor& x, int dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& x, int dim, bool keepdim = false);
/// Both keep equals in their order, and count NaN as the highest value.
ValuesAndIndices sort(const Tensor& x, int dim = -1, bool descending = false);
ValuesAndIndices topk(const Tensor& x, std::int64_t k, int dim = -1, bool largest = true);
Tensor cumsum(const Tensor& x, int dim);
Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);

// Joining, splitting and rearranging.

Tensor cat(const Tensors& tensors, int dim = 0);
Tensor stack(const Tensors& tensors, int dim = 0);
/// These give views. The last piece of `split` and of `chunk` may be shorter.
Tensors split(const Tensor& x, std::int64_t size, int dim = 0);
Tensors split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes, int dim = 0);
Tensors chunk(const Tensor& x, std::int64_t chunks, int dim = 0);
Tensors unbind(const Tensor& x, int dim = 0);

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

/// `amounts` go before and after the last dimension, then the one before it, and so on. A negative
/// one crops.
Tensor pad(const Tensor& x, const std::vector<std::int64_t>& amounts,
           PadMode mode = PadMode::constant, Scalar value = 0);
Tensor flip(const Tensor& x, const Dims& dims);
Tensor roll(const Tensor& x, std::int64_t shift, int dim);
Tensor repeat(const Tensor& x, const Shape& repeats);
Tensor repeat_interleave(const Tensor& x, std::int64_t repeats, int dim);
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

// Indices are i64 or i32. One that is out of range throws on the CPU. A GPU cannot throw: it reads
// zeros there, and writes nothing.

Tensor index_select(const Tensor& x, int dim, const Tensor& index);
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor gather(const Tensor& x, int dim, const Tensor& index);
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Operand& source);
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor one_hot(const Tensor& index, std::int64_t classes);
/// [count, x.dim()]. It waits for the device, since the count depends on the values.
Tensor nonzero(const Tensor& x);

// Products and layers.

Tensor matmul(const Tensor& a, const Tensor& b);
/// Such as "bij,bjk->bik". Operands are contracted from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);
/// x · weightᵀ + bias. With an f32 `x`, the weight may stay in f16 or bf16. It may also be
/// quantized, and then the CPU rounds x to 8 bits, in blocks.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});
/// The rows of a [count, width] weight.
Tensor embedding(const Tensor& ids, const Tensor& weight);
/// The norms work over the last dimension. Their weight may be left out.
Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps = 1e-6F);
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                  float eps = 1e-5F);

}  // namespace wick
