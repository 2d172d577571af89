#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "ops/arguments.h"
#include "ops/fused.h"

namespace wick {
namespace {

/// `value` as an element of `dtype`. Integers drop the fraction, and have to fit.
Scalar element_of(double value, DType dtype) {
  if (is_floating_point(dtype)) return value;
  if (dtype == DType::boolean) return value != 0;
  const double whole = std::trunc(value);
  const double end = dtype == DType::u8 ? 0x1p8 : dtype == DType::i32 ? 0x1p31 : 0x1p63;
  const bool fits = whole >= (dtype == DType::u8 ? 0 : -end) && whole < end;
  if (!fits) fail("full: value must fit in {}, but is {}", dtype, value);
  return static_cast<std::int64_t>(whole);
}

void refuse_fp8(std::string_view op, DType dtype) {
  if (dtype != DType::f8_e4m3) return;
  fail("{}: dtype cannot be f8_e4m3, which is only for storage; convert from a float dtype", op);
}

Tensor filled(const Shape& shape, Scalar start, std::int64_t step, DType dtype, Device device) {
  Tensor out = Tensor::empty(shape, dtype, device);
  if (out.numel() > 0) Backend::of(device).fill(start, step, out);
  return out;
}

}  // namespace

Tensor full(const Shape& shape, double value, DType dtype, Device device) {
  refuse_fp8("full", dtype);
  return filled(shape, element_of(value, dtype), 0, dtype, device);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  refuse_fp8("zeros", dtype);
  return full(shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  refuse_fp8("ones", dtype);
  return full(shape, 1, dtype, device);
}

Tensor arange(std::int64_t end, DType dtype, Device device) {
  if (end < 0) fail("arange: end must be 0 or more, but is {}", end);
  if (dtype == DType::boolean) fail("arange: dtype must be a number type, but is bool");
  refuse_fp8("arange", dtype);
  return filled({end}, 0, 1, dtype, device);
}

Tensor randn(const Shape& shape, std::uint64_t seed, DType dtype, Device device) {
  if (!is_floating_point(dtype)) fail("randn: dtype must be f32, f16 or bf16, but is {}", dtype);
  Tensor out = Tensor::empty(shape, dtype, device);
  fill_normal(out, seed, 1);
  return out;
}

void fill_normal(const Tensor& out, std::uint64_t seed, float deviation) {
  Argument("fill_normal", "out", out).floating().writable();
  if (out.numel() == 0) return;
  Backend& backend = Backend::of(out);
  if (out.is_contiguous()) {
    backend.fill_normal(seed, deviation, out);
  } else {
    const Tensor values = Tensor::empty(out.shape(), out.dtype(), out.device());
    backend.fill_normal(seed, deviation, values);
    backend.copy(values, out);
  }
}

}  // namespace wick
