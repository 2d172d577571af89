#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "ops/arguments.h"

namespace wick {
namespace {

Tensor filled(std::string_view op, const Shape& shape, Scalar value, DType dtype, Device device) {
  const Scalar element = checked_element(op, value, dtype);
  Tensor out = Tensor::empty(shape, dtype, device);
  if (out.numel() > 0) Backend::of(device).fill({element, 0, out});
  return out;
}

Tensor filled_like(std::string_view op, const Tensor& x, Scalar value) {
  const Argument defined(op, "x", x);
  return filled(op, x.shape(), value, x.dtype(), x.device());
}

void check_is_number(std::string_view op, DType dtype) {
  if (dtype == DType::boolean) fail("{}: dtype must be a number type, but is bool", op);
  checked_element(op, 0, dtype);
}

Tensor counted_from(Scalar start, std::int64_t step, std::int64_t count, DType dtype,
                    Device device) {
  Tensor out = Tensor::empty({count}, dtype, device);
  if (count > 0) Backend::of(device).fill({start, step, out});
  return out;
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  return filled("full", shape, value, dtype, device);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return filled("zeros", shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return filled("ones", shape, 1, dtype, device);
}

Tensor full_like(const Tensor& x, Scalar value) { return filled_like("full_like", x, value); }
Tensor zeros_like(const Tensor& x) { return filled_like("zeros_like", x, 0); }
Tensor ones_like(const Tensor& x) { return filled_like("ones_like", x, 1); }

Tensor eye(std::int64_t size, DType dtype, Device device) {
  Tensor out = filled("eye", {size, size}, 0, dtype, device);
  out.diagonal().fill_(1);
  return out;
}

Tensor arange(std::int64_t end, DType dtype, Device device) {
  if (end < 0) fail("arange: end must be 0 or more, but is {}", end);
  check_is_number("arange", dtype);
  return counted_from(0, 1, end, dtype, device);
}

Tensor arange(Scalar start, Scalar end, Scalar step, std::optional<DType> dtype, Device device) {
  const bool is_whole = start.is_integer() && end.is_integer() && step.is_integer();
  const DType result = dtype.value_or(is_whole ? DType::i64 : DType::f32);
  check_is_number("arange", result);
  // As in PyTorch, integers drop the fractions of the start and the step, and i64 the end's too.
  const auto whole = [](Scalar x) { return checked_element("arange", x, DType::i64); };
  if (!is_whole && !is_floating_point(result) && std::abs(step.real()) < 1) {
    fail("arange: {} cannot go in steps of {}", result, step.real());
  }
  if (!is_whole && result == DType::i64) {
    return arange(whole(start), whole(end), whole(step), result, device);
  }
  const double steps = std::ceil((end.real() - start.real()) / step.real());
  const bool goes_away = is_whole ? (step.integer() > 0 ? end.integer() < start.integer()
                                                        : end.integer() > start.integer())
                                  : (end.real() - start.real()) * step.real() < 0;
  if (std::isnan(steps) || steps < 0 || steps >= 0x1p59 || goes_away) {
    fail("arange: cannot go from {} to {} in steps of {}", start.real(), end.real(), step.real());
  }
  if (!is_whole) {
    const auto count = static_cast<std::int64_t>(steps);
    if (is_floating_point(result)) {
      return (arange(count, DType::f64, device_with_f64(device)) * step + start)
          .to(result)
          .to(device);
    }
    return counted_from(whole(start), whole(step).integer(), count, result, device);
  }
  // Doubles would miscount beyond 2^53.
  const auto distance = [](std::int64_t a, std::int64_t b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  const std::uint64_t length = distance(start.integer(), end.integer());
  const std::uint64_t count = length == 0 ? 0 : (length - 1) / distance(step.integer(), 0) + 1;
  return counted_from(start, step.integer(), static_cast<std::int64_t>(count), result, device);
}

Tensor linspace(double start, double end, std::int64_t steps, DType dtype, Device device) {
  if (steps < 0) fail("linspace: steps must be 0 or more, but is {}", steps);
  check_is_number("linspace", dtype);
  start = checked_element("linspace", start, dtype).real();
  end = checked_element("linspace", end, dtype).real();
  if (steps < 2) return full({steps}, start, dtype, device);
  // Each half counts from its own end, so that both ends are exact.
  const Tensor counts = arange(steps, DType::f64, device_with_f64(device));
  const double step = (end - start) / static_cast<double>(steps - 1);
  return where(lt(counts, steps / 2), start + counts * step, end - (steps - 1 - counts) * step)
      .to(dtype)
      .to(device);
}

}  // namespace wick
