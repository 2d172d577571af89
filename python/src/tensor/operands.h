#pragma once

#include "casters.h"

namespace wick::python {

/// `x` as PyTorch takes it beside `other`: True is a bool, and a CPU tensor without dimensions goes
/// with any device.
inline Value beside(const Value& x, const Value& other) {
  if (!other.tensor.defined()) return x;
  const Device device = other.tensor.device();
  if (x.is_bool && other.tensor.dtype() == DType::boolean) {
    return {full({}, x.number, DType::boolean, device)};
  }
  const bool is_host_scalar =
      x.tensor.defined() && x.tensor.dim() == 0 && x.tensor.device().is_cpu();
  return is_host_scalar ? Value{x.tensor.to(device)} : x;
}

inline Tensor clamped(const Tensor& x, const std::optional<Value>& low,
                      const std::optional<Value>& high) {
  const auto operand = [](const std::optional<Value>& bound) {
    return bound ? std::optional(bound->operator Operand()) : std::nullopt;
  };
  return clamp(x, operand(low), operand(high));
}

inline Tensor scattered(const Tensor& x, int dim, const Tensor& index, const Value& source) {
  return scatter(x, dim, index, source);
}

/// alpha × x.
inline Value scaled(const Value& x, Scalar alpha) {
  if (alpha.real() == 1) return x;
  if (x.tensor.defined()) return {x.tensor * alpha};
  if (alpha.is_integer() && x.number.is_integer()) {
    // Unsigned, so that it wraps as the elements of a tensor do.
    return {.number = static_cast<std::int64_t>(static_cast<std::uint64_t>(alpha.integer()) *
                                                static_cast<std::uint64_t>(x.number.integer()))};
  }
  return {.number = alpha.real() * x.number.real()};
}

}  // namespace wick::python
