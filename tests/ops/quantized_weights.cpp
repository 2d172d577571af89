#include "ops/quantized_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ops/placement.h"

namespace wick::test {
namespace {

using blocks::Byte;

using blocks::Unit;

/// From a half to one and a half times `typical`. The byte of a zero point stays as it is.
double store_unit(Random& random, Unit kind, double typical, Byte* at) {
  if (kind == Unit::none) return 1;
  if (kind == Unit::exponent) {
    const auto exponent = static_cast<int>(std::ilogb(typical) + random.between(0, 1));
    *at = static_cast<Byte>(exponent + 128);
    return std::ldexp(1, exponent);
  }
  const double factor = static_cast<double>(random.between(512, 1536)) / 1024;
  const DType dtype = kind == Unit::f32 ? DType::f32 : DType::f16;
  Array unit = constant_array({}, dtype, (random.one_in(4) ? -typical : typical) * factor);
  const Tensor stored = place(unit, Layout::contiguous, Device::cpu());
  const auto* bytes = static_cast<const Byte*>(stored.data());
  if (kind == Unit::with_zero_point) {
    const auto wide = std::bit_cast<std::array<Byte, 4>>(static_cast<float>(unit.values[0]));
    std::copy(wide.begin() + 1, wide.end(), at + 1);
  } else if (kind == Unit::in_nibbles) {
    for (int i = 0; i < 4; ++i)
      at[2 * i + 1] = static_cast<Byte>((at[2 * i + 1] & 15) | bytes[i / 2] >> i % 2 * 4 << 4);
  } else {
    std::copy_n(bytes, size_of(dtype), at);
  }
  return unit.values[0];
}

/// Takes out what no file has: NaN, a zero point past the codes, and scales that no unit tames.
template <typename Format>
void make_sensible(Byte* block) {
  if constexpr (Format::kIsFp8) {
    for (int i = 0; i < Format::kSize; ++i) {
      if (Byte& code = block[Format::code(i).low.byte]; code % 128 == 127) --code;
    }
  } else if constexpr (Format::kUnit == Unit::with_zero_point) {
    block[0] &= (1 << Format::kBits) - 1;
  } else if constexpr (Format::kUnit == Unit::none) {
    for (int g = 0; g < Format::kSize / Format::kGroup; ++g) block[g] &= 15;
  }
}

template <typename Format>
void draw_block(Random& random, double deviation, Byte* block, QuantizedWeights& weights) {
  std::generate_n(block, Format::kBytes, [&] { return static_cast<Byte>(random.bits()); });
  make_sensible<Format>(block);
  double products[Format::kSize];
  double largest_product = Format::kUnitFactor;
  double largest_minimum = 1;
  for (int i = 0; i < Format::kSize; ++i) {
    products[i] = double{Format::kUnitFactor} *
                  blocks::read_scale<Format>(block, i / Format::kGroup) *
                  blocks::level<Format>(blocks::read_code<Format>(block, i));
    largest_product = std::max(largest_product, std::abs(products[i]));
    largest_minimum =
        std::max<double>(largest_minimum, blocks::read_minimum<Format>(block, i / Format::kGroup));
  }

  const double unit =
      store_unit(random, Format::kUnit, 2 * deviation / largest_product, block + Format::kUnitAt);
  double minimum_unit = Format::kUnit == Unit::with_zero_point ? unit * block[0] : 0;
  if constexpr (Format::kMinimumUnitAt >= 0) {
    constexpr double kSign = Format::kAddsMinimum ? -1 : 1;
    minimum_unit = kSign * store_unit(random, Format::kUnit, kSign * deviation / largest_minimum,
                                      block + Format::kMinimumUnitAt);
  }
  for (int i = 0; i < Format::kSize; ++i) {
    const double minimum = minimum_unit * blocks::read_minimum<Format>(block, i / Format::kGroup);
    weights.values.values.push_back(unit * products[i] - minimum);
    weights.sizes.values.push_back(std::abs(unit * products[i]) + std::abs(minimum));
  }
}

}  // namespace

QuantizedWeights draw_blocks(Random& random, const Shape& shape, DType dtype) {
  QuantizedWeights weights{Tensor::empty(shape, dtype), {shape}, {shape}};
  const double deviation = 1 / std::sqrt(static_cast<double>(weights.stored.size(-1)));
  const auto draw =
      with_block_format(dtype, []<typename Format>(Format) { return &draw_block<Format>; });
  auto* bytes = static_cast<Byte*>(weights.stored.data());
  for (std::int64_t block = 0; block < shape.numel() / block_size(dtype); ++block) {
    draw(random, deviation, bytes + block * size_of(dtype), weights);
  }
  return weights;
}

}  // namespace wick::test
