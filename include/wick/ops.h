#pragma once

#include <cstdint>
#include <vector>

#include "wick/tensor.h"

// Names, broadcasting, type promotion and results follow PyTorch. The inputs of an op share a
// device. Arithmetic on f16 and bf16 is done in f32 and rounded once.
namespace wick {

// Creation.

Tensor full(const Shape& shape, double value, DType dtype = DType::f32,
            Device device = Device::cpu());
Tensor zeros(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
Tensor ones(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
/// 0, 1, ..., end - 1.
Tensor arange(std::int64_t end, DType dtype = DType::i64, Device device = Device::cpu());
/// Standard normal values. A seed gives the same ones on every device, up to rounding.
Tensor randn(const Shape& shape, std::uint64_t seed, DType dtype = DType::f32,
             Device device = Device::cpu());

// Elementwise.

Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x);
/// GELU's tanh approximation.
Tensor gelu_tanh(const Tensor& x);

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);

/// A number on either side of an operator. An integer keeps an integer tensor's dtype.
class Scalar {
 public:
  template <typename T>
    requires std::is_integral_v<T>
  Scalar(T value) : real_(static_cast<double>(value)), integer_(value), is_integer_(true) {}
  Scalar(double value) : real_(value) {}

  bool is_integer() const { return is_integer_; }
  double real() const { return real_; }
  std::int64_t integer() const { return integer_; }

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_ = false;
};

Tensor operator+(const Tensor& a, Scalar b);
Tensor operator-(const Tensor& a, Scalar b);
Tensor operator*(const Tensor& a, Scalar b);
Tensor operator/(const Tensor& a, Scalar b);
Tensor operator+(Scalar a, const Tensor& b);
Tensor operator-(Scalar a, const Tensor& b);
Tensor operator*(Scalar a, const Tensor& b);
Tensor operator/(Scalar a, const Tensor& b);

Tensor eq(const Tensor& a, const Tensor& b);
Tensor ne(const Tensor& a, const Tensor& b);
Tensor lt(const Tensor& a, const Tensor& b);
Tensor le(const Tensor& a, const Tensor& b);
Tensor gt(const Tensor& a, const Tensor& b);
Tensor ge(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

// Along one dimension.

Tensor sum(const Tensor& x, int dim, bool keepdim = false);
Tensor mean(const Tensor& x, int dim, bool keepdim = false);
Tensor amax(const Tensor& x, int dim, bool keepdim = false);
Tensor argmax(const Tensor& x, int dim, bool keepdim = false);
Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);
Tensor cat(const std::vector<Tensor>& tensors, int dim = 0);
/// An index out of range throws on the CPU. A GPU cannot throw, and gives zeros for it.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);

// Layers.

Tensor matmul(const Tensor& a, const Tensor& b);
/// x · weightᵀ + bias. With an f32 `x`, the weight may stay in f16 or bf16. It may also be
/// quantized, and then the CPU rounds x to 8 bits, in blocks.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});
/// The norms work over the last dimension.
Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps = 1e-6F);
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                  float eps = 1e-5F);

}  // namespace wick
