#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/tensor.h"

// Names, broadcasting, type promotion, results and gradients follow PyTorch. The inputs of an op
// share a device. Arithmetic on f16 and bf16 is done in f32 and rounded once.
namespace wick {

// Creation.

WICK_API Tensor full(const Shape& shape, Scalar value, DType dtype = DType::f32,
                     Device device = Device::cpu());
WICK_API Tensor zeros(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
WICK_API Tensor ones(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
WICK_API Tensor full_like(const Tensor& x, Scalar value);
WICK_API Tensor zeros_like(const Tensor& x);
WICK_API Tensor ones_like(const Tensor& x);
WICK_API Tensor eye(std::int64_t size, DType dtype = DType::f32, Device device = Device::cpu());
/// 0, 1, ..., end - 1.
WICK_API Tensor arange(std::int64_t end, DType dtype = DType::i64, Device device = Device::cpu());
/// The dtype is i64 for three integers, and else f32, unless it is given.
WICK_API Tensor arange(Scalar start, Scalar end, Scalar step = 1, std::optional<DType> dtype = {},
                       Device device = Device::cpu());
WICK_API Tensor linspace(double start, double end, std::int64_t steps, DType dtype = DType::f32,
                         Device device = Device::cpu());

// Elementwise.

WICK_API Tensor operator-(const Tensor& x);
WICK_API Tensor abs(const Tensor& x);
WICK_API Tensor sign(const Tensor& x);
WICK_API Tensor floor(const Tensor& x);
WICK_API Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
WICK_API Tensor round(const Tensor& x);
WICK_API Tensor trunc(const Tensor& x);
WICK_API Tensor exp(const Tensor& x);
WICK_API Tensor expm1(const Tensor& x);
WICK_API Tensor log(const Tensor& x);
WICK_API Tensor log1p(const Tensor& x);
WICK_API Tensor log2(const Tensor& x);
WICK_API Tensor sqrt(const Tensor& x);
WICK_API Tensor rsqrt(const Tensor& x);
WICK_API Tensor sin(const Tensor& x);
WICK_API Tensor cos(const Tensor& x);
WICK_API Tensor tan(const Tensor& x);
WICK_API Tensor atan(const Tensor& x);
WICK_API Tensor tanh(const Tensor& x);
WICK_API Tensor erf(const Tensor& x);
WICK_API Tensor sigmoid(const Tensor& x);
WICK_API Tensor relu(const Tensor& x);
WICK_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
WICK_API Tensor elu(const Tensor& x, double alpha = 1);
WICK_API Tensor softplus(const Tensor& x);
WICK_API Tensor silu(const Tensor& x);
WICK_API Tensor gelu(const Tensor& x);
/// GELU's tanh approximation.
WICK_API Tensor gelu_tanh(const Tensor& x);
WICK_API Tensor relu_squared(const Tensor& x);
WICK_API Tensor isnan(const Tensor& x);
WICK_API Tensor isinf(const Tensor& x);
WICK_API Tensor isfinite(const Tensor& x);

// One of the two operands may be a number.

WICK_API Tensor operator+(const Operand& a, const Operand& b);
WICK_API Tensor operator-(const Operand& a, const Operand& b);
WICK_API Tensor operator*(const Operand& a, const Operand& b);
WICK_API Tensor operator/(const Operand& a, const Operand& b);
/// These two are Python's // and %. For integers, a divisor of 0 gives 0.
WICK_API Tensor floor_divide(const Operand& a, const Operand& b);
WICK_API Tensor remainder(const Operand& a, const Operand& b);
WICK_API Tensor pow(const Operand& a, const Operand& b);
WICK_API Tensor atan2(const Operand& a, const Operand& b);
WICK_API Tensor maximum(const Operand& a, const Operand& b);
WICK_API Tensor minimum(const Operand& a, const Operand& b);

/// Bitwise for integers, and logical for bools.
WICK_API Tensor operator~(const Tensor& x);
WICK_API Tensor operator&(const Operand& a, const Operand& b);
WICK_API Tensor operator|(const Operand& a, const Operand& b);
WICK_API Tensor operator^(const Operand& a, const Operand& b);

WICK_API Tensor eq(const Operand& a, const Operand& b);
WICK_API Tensor ne(const Operand& a, const Operand& b);
WICK_API Tensor lt(const Operand& a, const Operand& b);
WICK_API Tensor le(const Operand& a, const Operand& b);
WICK_API Tensor gt(const Operand& a, const Operand& b);
WICK_API Tensor ge(const Operand& a, const Operand& b);

/// Both may be numbers.
WICK_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
WICK_API Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);
/// One of the bounds may be left out, as `{}`.
WICK_API Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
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

WICK_API Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
WICK_API Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Divides by the count less `correction`.
WICK_API Tensor var(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                    double correction = 1);
WICK_API Tensor std_dev(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
                        double correction = 1);

// Along one dimension.

/// The first of equals. Without `dim`, the index is into the flattened tensor.
WICK_API Tensor argmax(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);
WICK_API Tensor argmin(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);

struct ValuesAndIndices {
  Tensor values, indices;
};

WICK_API ValuesAndIndices max(const Tensor& x, int dim, bool keepdim = false);
WICK_API ValuesAndIndices min(const Tensor& x, int dim, bool keepdim = false);
/// Both keep equals in their order, and count NaN as the highest value.
WICK_API ValuesAndIndices sort(const Tensor& x, int dim = -1, bool descending = false);
WICK_API ValuesAndIndices topk(const Tensor& x, std::int64_t k, int dim = -1, bool largest = true);
WICK_API Tensor cumsum(const Tensor& x, int dim);
WICK_API Tensor softmax(const Tensor& x, int dim);
WICK_API Tensor log_softmax(const Tensor& x, int dim);

// Joining, splitting and rearranging.

WICK_API Tensor cat(const Tensors& tensors, int dim = 0);
WICK_API Tensor stack(const Tensors& tensors, int dim = 0);
/// These give views. The last piece of `split` and of `chunk` may be shorter.
WICK_API Tensors split(const Tensor& x, std::int64_t size, int dim = 0);
WICK_API Tensors split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                  int dim = 0);
WICK_API Tensors chunk(const Tensor& x, std::int64_t chunks, int dim = 0);
WICK_API Tensors unbind(const Tensor& x, int dim = 0);

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

/// `amounts` go before and after the last dimension, then the one before it, and so on. A negative
/// one crops.
WICK_API Tensor pad(const Tensor& x, const std::vector<std::int64_t>& amounts,
                    PadMode mode = PadMode::constant, Scalar value = 0);
WICK_API Tensor flip(const Tensor& x, const Dims& dims);
WICK_API Tensor roll(const Tensor& x, std::int64_t shift, int dim);
WICK_API Tensor repeat(const Tensor& x, const Shape& repeats);
WICK_API Tensor repeat_interleave(const Tensor& x, std::int64_t repeats, int dim);
WICK_API Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
WICK_API Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

// Indices are i64 or i32. One that is out of range is an error, which a GPU throws when a result is
// next read.

WICK_API Tensor index_select(const Tensor& x, int dim, const Tensor& index);
WICK_API Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
WICK_API Tensor gather(const Tensor& x, int dim, const Tensor& index);
WICK_API Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Operand& source);
WICK_API Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
WICK_API Tensor one_hot(const Tensor& index, std::int64_t classes);
/// [count, x.dim()]. It waits for the device, since the count depends on the values.
WICK_API Tensor nonzero(const Tensor& x);

// Products and layers.

/// What some ops can apply to their result before they store it, which saves a pass over it.
enum class Activation : std::uint8_t { none, relu, silu, gelu, gelu_tanh, relu_squared };

/// What follows the product and the bias in `linear`, in this order.
struct LinearEpilogue {
  Activation activation = Activation::none;
  /// Activates only the first half of the outputs, and multiplies it by the second.
  bool gated = false;
  /// Added last. It has the result's shape and dtype.
  Tensor residual;
};

WICK_API Tensor matmul(const Tensor& a, const Tensor& b);
/// Such as "bij,bjk->bik". Operands are contracted from left to right.
WICK_API Tensor einsum(std::string_view equation, const Tensors& operands);
/// x · weightᵀ + bias. With an f32 `x`, the weight may stay in f16 or bf16. It may also be
/// quantized, and then the CPU rounds x to 8 bits, in blocks.
WICK_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                       const LinearEpilogue& epilogue = {});
/// The rows of a [count, width] weight.
WICK_API Tensor embedding(const Tensor& ids, const Tensor& weight);
/// The norms work over the last dimension. Their weight may be left out.
WICK_API Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps = 0x1p-23);
WICK_API Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                           double eps = 1e-5);

}  // namespace wick
