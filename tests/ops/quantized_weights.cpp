#include "ops/quantized_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/block_formats.h"
#include "ops/placement.h"

namespace wick::test {
namespace {

using blocks::Byte;

/// From a half to one and a half times `typical`.
double store_half(Random& random, double typical, Byte* at) {
  const double factor = static_cast<double>(random.between(512, 1536)) / 1024;
  Array unit = constant_array({}, DType::f16, (random.one_in(4) ? -typical : typical) * factor);
  std::memcpy(at, place(unit, Layout::contiguous, Device::cpu()).data(), size_of(DType::f16));
  return unit.values[0];
}

double store_exponent(Random& random, double typical, Byte* at) {
  const auto exponent = static_cast<int>(std::ilogb(typical) + random.between(0, 1));
  *at = static_cast<Byte>(exponent + 128);
  return std::ldexp(1, exponent);
}

template <typename Format>
void draw_block(Random& random, double deviation, Byte* block, QuantizedWeights& weights) {
  std::generate_n(block, Format::kBytes, [&] { return static_cast<Byte>(random.bits()); });
  double products[Format::kSize];
  double largest_product = 1;
  double largest_minimum = 1;
  for (int i = 0; i < Format::kSize; ++i) {
    products[i] = blocks::read_scale<Format>(block, i / Format::kGroup) *
                  blocks::level<Format>(blocks::read_code<Format>(block, i));
    largest_product = std::max(largest_product, std::abs(products[i]));
    largest_minimum =
        std::max<double>(largest_minimum, blocks::read_minimum<Format>(block, i / Format::kGroup));
  }

  const auto store_unit = Format::kUnitIsExponent ? store_exponent : store_half;
  const double unit = store_unit(random, 2 * deviation / largest_product, block + Format::kUnitAt);
  double minimum_unit = 0;
  if constexpr (blocks::kHasMinimums<Format>) {
    constexpr double kSign = Format::kAddsMinimum ? -1 : 1;
    minimum_unit = kSign * store_half(random, kSign * deviation / largest_minimum,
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
