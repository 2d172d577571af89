// Each instruction set's integer products, also at the limits of their partial sums.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "backends/cpu/quantized/products.h"
#include "core/block_formats.h"

namespace wick::cpu {
namespace {

using blocks::Byte;

constexpr int kDepth = 512;
constexpr int kSlices = kDepth / RoundedSlice::kSize;

/// The last is subnormal.
constexpr std::uint16_t kHalves[] = {0x3C00, 0xB600, 0x2900, 0x0003};

/// A panel, each of its weights, and the magnitudes of the terms that those are made of.
struct Weights {
  std::vector<Byte> panel;
  PanelTile first;
  std::vector<double> values, sizes;
};

/// The first rows repeat one byte each, which gives them the extreme levels of every format.
Byte draw_byte(std::minstd_rand& random, int row) {
  constexpr Byte kExtremes[] = {0x00, 0xFF, 0x80, 0x7F, 0x77};
  return row < std::ssize(kExtremes) ? kExtremes[row] : static_cast<Byte>(random());
}

/// Makes it finite, and small enough for the sums.
void tame_unit(blocks::Unit kind, int row, int at, Byte* block) {
  using enum blocks::Unit;
  if (kind == exponent) block[at] = static_cast<Byte>(row * 5);
  if (kind == f16) std::memcpy(block + at, &kHalves[(row + at) % std::size(kHalves)], 2);
  if (kind == f32 || kind == with_zero_point) block[at + 3] = row % 2 == 0 ? 0x3C : 0xBE;
  if (kind == in_nibbles) block[at + 7] &= 0xBF;
}

template <typename Format>
void add_block(std::minstd_rand& random, int row, const PanelTile& tile, Weights& weights) {
  Byte block[Format::kBytes];
  for (Byte& byte : block) byte = draw_byte(random, row);
  for (const int at : {Format::kUnitAt, Format::kMinimumUnitAt}) {
    if (at >= 0) tame_unit(Format::kUnit, row, at, block);
  }
  const auto [unit, minimum_unit] = blocks::read_units<Format>(block);

  for (int i = 0; i < Format::kSize; ++i) {
    const double term = double{unit} * blocks::read_scale<Format>(block, i / Format::kGroup) *
                        blocks::level<Format>(blocks::read_code<Format>(block, i));
    const double minimum =
        double{minimum_unit} * blocks::read_minimum<Format>(block, i / Format::kGroup);
    weights.values.push_back(term - minimum);
    weights.sizes.push_back(std::abs(term) + std::abs(minimum));
  }
  for (int i = 0; i < Format::kBytes; ++i) {
    const auto [plane, at, size, byte] = tile_layout<Format>().piece(i);
    tile.shares[plane][at + row * size + byte] = block[i];
  }
}

template <typename Format>
Weights draw_weights(std::minstd_rand& random) {
  constexpr std::size_t kTiles = kDepth / Format::kSize;
  Weights weights{std::vector<Byte>(kTiles * kPanelRows * Format::kBytes)};
  const auto tile = [&](Index i) {
    return tile_layout<Format>().tile(weights.panel.data(), kTiles, i);
  };
  weights.first = tile(0);
  for (int row = 0; row < kPanelRows; ++row) {
    for (Index i = 0; i < Index{kTiles}; ++i) add_block<Format>(random, row, tile(i), weights);
  }
  return weights;
}

/// The first two tokens hold nothing but the highest level, and the lowest.
RoundedSlice draw_slice(std::minstd_rand& random, Index token) {
  constexpr int kMax = RoundedSlice::kMaxLevel;
  RoundedSlice slice{.unit = static_cast<float>(1 + random() % 7)};
  for (int i = 0; i < RoundedSlice::kSize; ++i) {
    const int any = static_cast<int>(random() % (2 * kMax + 1)) - kMax;
    const int level = token == 0 ? kMax : (token == 1 ? -kMax : any);
    slice.levels[i] = static_cast<std::int8_t>(level);
    slice.sum += static_cast<float>(level);
    slice.half_sums[2 * i / RoundedSlice::kSize] += static_cast<float>(level);
  }
  return slice;
}

void check_product(const IntegerKernels& integers, DType dtype, const Weights& weights,
                   Index tokens, std::minstd_rand& random) {
  std::vector<RoundedSlice> x(kSlices * tokens);
  for (Index i = 0; i < std::ssize(x); ++i) x[i] = draw_slice(random, i % tokens);
  std::vector<float> out(tokens * kPanelRows);
  integers.multiply({dtype, weights.first, x.data(), kSlices, tokens, {out.data(), kPanelRows}});

  for (Index i = 0; i < tokens * kPanelRows; ++i) {
    const Index token = i / kPanelRows;
    const Index row = i % kPanelRows;
    double sum = 0;
    double sizes = 0;
    for (int k = 0; k < kDepth; ++k) {
      const RoundedSlice& slice = x[k / RoundedSlice::kSize * tokens + token];
      const double input = double{slice.unit} * slice.levels[k % RoundedSlice::kSize];
      sum += input * weights.values[row * kDepth + k];
      sizes += std::abs(input) * weights.sizes[row * kDepth + k];
    }
    // The integers are exact. A slice's term is rounded up to five times, and again in each sum.
    ASSERT_NEAR(out[i], sum, (5 + kSlices) * 0x1p-24 * sizes)
        << "row " << row << ", token " << token << " of " << tokens;
  }
}

class IntegerProducts : public ::testing::TestWithParam<const IntegerKernels*> {};

TEST_P(IntegerProducts, MatchFloat64InEveryFormat) {
  std::minstd_rand random(1);
  for (auto dtype = DType::q4_0; is_quantized(dtype);
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    SCOPED_TRACE(::testing::Message() << "dtype number " << static_cast<int>(dtype));
    const Weights weights = with_block_format(
        dtype, [&]<typename Format>(Format) { return draw_weights<Format>(random); });
    for (const Index tokens : {1, 2, 11})
      check_product(*GetParam(), dtype, weights, tokens, random);
  }
}

INSTANTIATE_TEST_SUITE_P(, IntegerProducts, ::testing::ValuesIn(supported_integer_kernels()),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace wick::cpu
