#pragma once

#include <concepts>
#include <cstdint>

namespace wick {

class Tensor;

/// A number beside a tensor. An integer keeps an integer tensor's dtype.
class Scalar {
 public:
  template <std::integral T>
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

/// An argument that is a tensor or a number. It refers to the tensor, so do not store one.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : number_(number) {}
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number) : number_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
};

}  // namespace wick
