#include "ops/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/layout.h"
#include "core/noise.h"

namespace wick::test {
namespace {

struct FloatFormat {
  double epsilon;
  double lowest_normal;
  /// The first power of two that is too large.
  double overflow;
};

constexpr FloatFormat format_of(DType dtype) {
  if (dtype == DType::f16) return {0x1p-10, 0x1p-14, 0x1p16};
  if (dtype == DType::f8_e4m3) return {0x1p-3, 0x1p-6, 0x1p9};
  return {dtype == DType::bf16 ? 0x1p-7 : 0x1p-23, 0x1p-126, 0x1p128};
}

}  // namespace

Array constant_array(const Shape& shape, DType dtype, double value) {
  return {shape, dtype, std::vector(shape.numel(), round_to(dtype, value))};
}

Array broadcast_array(const Array& x, const Shape& shape) {
  Shape strides = contiguous_strides(x.shape);
  for (int d = 0; d < x.shape.rank(); ++d) {
    if (x.shape[d] == 1) strides[d] = 0;
  }
  while (strides.rank() < shape.rank()) strides.insert(0, 0);
  Array result{shape, x.dtype};
  for_each_offset(shape, strides, [&](std::int64_t at) { result.values.push_back(x.values[at]); });
  return result;
}

double ulp(DType dtype, double value) {
  constexpr std::uint64_t kExponentBits = 0x7FFULL << 52;
  const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kExponentBits);
  return std::max(power, format_of(dtype).lowest_normal) * format_of(dtype).epsilon;
}

double round_to(DType dtype, double value) {
  switch (dtype) {
    case DType::boolean: return value != 0 ? 1 : 0;
    case DType::u8: return static_cast<std::uint8_t>(static_cast<std::int64_t>(value));
    case DType::i32: return static_cast<std::int32_t>(static_cast<std::int64_t>(value));
    case DType::i64: return std::trunc(value);
    case DType::f8_e4m3: value = std::clamp(value, -448.0, 448.0); break;
    default: break;
  }
  if (!std::isfinite(value)) return value;
  const double step = ulp(dtype, value);
  const double rounded = std::rint(value / step) * step;
  if (std::abs(rounded) < format_of(dtype).overflow) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

std::uint64_t Random::bits() { return noise::split_mix(seed_, drawn_++); }

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
}

double Random::normal() {
  // The sum of four uniform numbers, which is several times as fast as a true normal.
  const std::uint64_t word = bits();
  std::int64_t total = 0;
  for (int shift = 0; shift < 64; shift += 16) total += static_cast<std::uint16_t>(word >> shift);
  return (static_cast<double>(total) / 0xFFFF - 2) * std::sqrt(3.0);
}

Array Random::normal(const Shape& shape, DType dtype, double deviation, double mean) {
  Array result = constant_array(shape, dtype, 0);
  for (double& value : result.values) value = round_to(dtype, mean + deviation * normal());
  return result;
}

std::vector<std::int64_t> Random::permutation(std::int64_t count) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

}  // namespace wick::test
