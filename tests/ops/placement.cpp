#include "ops/placement.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/backend.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick::test {
namespace {

// Scaled by this, an f16's exponent and fraction are the upper bits of an f32's.
constexpr double kHalfScale = 0x1p-112;
constexpr std::uint32_t kHalfSign = 0x8000;
constexpr std::uint32_t kHalfInfinity = 0x7C00;

std::uint32_t bits_of(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

std::uint32_t half_bits(double value) {
  if (std::isnan(value)) return 0x7E00;
  const std::uint32_t sign = std::signbit(value) ? kHalfSign : 0;
  return sign | (std::isinf(value) ? kHalfInfinity : bits_of(std::abs(value) * kHalfScale) >> 13);
}

double half_value(std::uint32_t bits) {
  const std::uint32_t size = bits & ~kHalfSign;
  if (size > kHalfInfinity) return std::numeric_limits<double>::quiet_NaN();
  const double value = size == kHalfInfinity ? std::numeric_limits<double>::infinity()
                                             : std::bit_cast<float>(size << 13) / kHalfScale;
  return (bits & kHalfSign) != 0 ? -value : value;
}

constexpr std::uint32_t kFp8Sign = 0x80;
constexpr std::uint32_t kFp8Nan = 0x7F;

std::uint32_t fp8_bits(double value) {
  if (std::isnan(value)) return kFp8Nan;
  const double step = ulp(DType::f8_e4m3, value);
  const double size = 8 * (std::ilogb(step) + 9) + std::abs(value) / step;
  return (std::signbit(value) ? kFp8Sign : 0) | static_cast<std::uint32_t>(size);
}

double fp8_value(std::uint32_t bits) {
  const auto size = static_cast<int>(bits & ~kFp8Sign);
  if (size == kFp8Nan) return std::numeric_limits<double>::quiet_NaN();
  const double value = size < 8 ? std::ldexp(size, -9) : std::ldexp(8 + size % 8, size / 8 - 10);
  return (bits & kFp8Sign) != 0 ? -value : value;
}

/// Elements of one dtype as a device stores them.
class Buffer {
 public:
  Buffer(DType dtype, std::int64_t count)
      : dtype_(dtype), bytes_(count * size_of(dtype), std::byte{0xFF}) {}

  std::span<std::byte> bytes() { return bytes_; }

  void set(std::int64_t index, double value) {
    switch (dtype_) {
      case DType::f32: return store<float>(index, value);
      case DType::f16: return store<std::uint16_t>(index, half_bits(value));
      case DType::bf16: return store<std::uint16_t>(index, bits_of(value) >> 16);
      case DType::f8_e4m3: return store<std::uint8_t>(index, fp8_bits(value));
      case DType::i64: return store<std::int64_t>(index, value);
      case DType::i32: return store<std::int32_t>(index, value);
      default: return store<std::uint8_t>(index, value);
    }
  }

  double get(std::int64_t index) const {
    switch (dtype_) {
      case DType::f32: return load<float>(index);
      case DType::f16: return half_value(load<std::uint16_t>(index));
      case DType::bf16:
        return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(index)} << 16);
      case DType::f8_e4m3: return fp8_value(load<std::uint8_t>(index));
      case DType::i64: return static_cast<double>(load<std::int64_t>(index));
      case DType::i32: return load<std::int32_t>(index);
      default: return load<std::uint8_t>(index);
    }
  }

  std::vector<double> gather(const Shape& shape, const Shape& strides, std::int64_t first) const {
    std::vector<double> values;
    values.reserve(shape.numel());
    for_each_offset(shape, strides, [&](std::int64_t at) { values.push_back(get(at)); }, first);
    return values;
  }

 private:
  template <typename T>
  void store(std::int64_t index, auto value) {
    const auto element = static_cast<T>(value);
    std::memcpy(&bytes_[index * sizeof(T)], &element, sizeof(T));
  }

  template <typename T>
  T load(std::int64_t index) const {
    T element;
    std::memcpy(&element, &bytes_[index * sizeof(T)], sizeof(T));
    return element;
  }

  DType dtype_;
  std::vector<std::byte> bytes_;
};

/// The strides that `shape` has when dimensions `dim` and `dim + 1` are stored swapped.
Shape swapped_strides(Shape shape, int dim) {
  if (dim < 0) return contiguous_strides(shape);
  std::swap(shape[dim], shape[dim + 1]);
  Shape strides = contiguous_strides(shape);
  std::swap(strides[dim], strides[dim + 1]);
  return strides;
}

Shape strides_for(Shape shape, Layout layout) {
  const int last = shape.rank() - 1;
  if (last < 0) return {};
  if (layout == Layout::transposed) return swapped_strides(shape, last - 1);
  if (layout == Layout::heads_first) return swapped_strides(shape, last - 2);
  if (layout == Layout::stepped) shape[last] *= 2;
  if (layout == Layout::padded_rows) shape[last] += 8;
  if (layout == Layout::odd_rows) shape[last] += 1;
  if (layout == Layout::broadcast_last) shape[last] = 1;
  Shape strides = contiguous_strides(shape);
  if (layout == Layout::stepped) strides[last] = 2;
  if (layout == Layout::broadcast_first) strides[0] = 0;
  if (layout == Layout::broadcast_last) strides[last] = 0;
  return strides;
}

/// How many elements lie from the first to the last.
std::int64_t extent_of(const Shape& shape, const Shape& strides) {
  std::int64_t extent = 1;
  for (int d = 0; d < shape.rank(); ++d) extent += (shape[d] - 1) * strides[d];
  return shape.numel() == 0 ? 0 : extent;
}

}  // namespace

std::string_view to_string(Layout layout) {
  constexpr std::array kNames = {"contiguous", "transposed",      "heads first",
                                 "stepped",    "misaligned",      "padded rows",
                                 "odd rows",   "broadcast first", "broadcast last"};
  return kNames.at(static_cast<std::size_t>(layout));
}

Tensor place(Array& x, Layout layout, Device device) {
  // A kernel that uses what lies past the end finds NaN there.
  constexpr std::int64_t kGuard = 16;
  const Shape strides = strides_for(x.shape, layout);
  const std::int64_t first = layout == Layout::misaligned ? 1 : 0;
  const std::int64_t count = first + extent_of(x.shape, strides) + kGuard;
  Buffer buffer(x.dtype, count);
  auto value = x.values.begin();
  for_each_offset(x.shape, strides, [&](std::int64_t at) { buffer.set(at, *value++); }, first);
  if (layout == Layout::broadcast_first || layout == Layout::broadcast_last) {
    x.values = buffer.gather(x.shape, strides, first);
  }
  const Tensor storage = Tensor::from_bytes(buffer.bytes(), {count}, x.dtype, device);
  return as_strided(storage, x.shape, strides, first);
}

Array fetch(const Tensor& x) {
  Buffer buffer(x.dtype(), extent_of(x.shape(), x.strides()));
  const std::span<std::byte> bytes = buffer.bytes();
  if (!bytes.empty()) Backend::of(x).download(x.data(), bytes.data(), std::ssize(bytes));
  return {x.shape(), x.dtype(), buffer.gather(x.shape(), x.strides(), 0)};
}

}  // namespace wick::test
