#include "backends/cpu/quantized/convert.h"

#include <cmath>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/quantized/quantize_blocks.h"
#include "backends/cpu/thread_pool.h"
#include "core/block_formats.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

using blocks::Byte;
using quantizer::kLargestHalf;
using quantizer::kTile;

/// About how many times the search for scales goes over each weight.
constexpr Index kSearchPasses = 32;

template <typename Format>
void dequantize_tile(const Byte* block, Index count, float* out) {
  for (Index b = 0; b < count; ++b, block += Format::kBytes, out += Format::kSize) {
    const blocks::Units units = blocks::read_units<Format>(block);
    for (int g = 0; g < Format::kSize / Format::kGroup; ++g) {
      const float scale = units.unit * static_cast<float>(blocks::read_scale<Format>(block, g));
      const float minimum =
          units.minimum * static_cast<float>(blocks::read_minimum<Format>(block, g));
      for (int i = g * Format::kGroup; i < (g + 1) * Format::kGroup; ++i) {
        const int level = blocks::level<Format>(blocks::read_code<Format>(block, i));
        out[i] = scale * static_cast<float>(level) - minimum;
      }
    }
  }
}

void check_range(const float (&values)[kTile], DType dtype) {
  const auto fits = [](float value) { return std::abs(value) <= kLargestHalf; };
  int misfits = 0;
  for (const float value : values) misfits += fits(value) ? 0 : 1;
  if (misfits == 0) return;
  fail("{}: cannot quantize {}; values must be finite and within ±{}", dtype,
       *std::ranges::find_if_not(values, fits), static_cast<int>(kLargestHalf));
}

/// Calls `convert(first, n, blocks, count)` for each tile: n floats, and as many in blocks.
template <typename Convert>
void for_each_tile(const Tensor& quantized, Index work, Convert convert) {
  Byte* bytes = data_as<Byte>(quantized);
  const Index total = quantized.numel();
  const Index size = block_size(quantized.dtype());
  const Index block_bytes = size_of(quantized.dtype());
  parallel_for(ceil_div(total, kTile), work, [&](Index begin, Index end) {
    for (Index first = begin * kTile; first < end * kTile; first += kTile) {
      const Index n = std::min<Index>(kTile, total - first);
      convert(first, n, bytes + first / size * block_bytes, n / size);
    }
  });
}

}  // namespace

void dequantize(const Tensor& x, const Tensor& out) {
  const auto read_tile = with_block_format(
      x.dtype(), []<typename Format>(Format) { return &dequantize_tile<Format>; });
  const Elements floats(out);
  for_each_tile(x, kTile, [&](Index first, Index n, const Byte* from, Index count) {
    const Elements to = floats + first;
    float buffer[kTile];
    float* values = to.array_or(buffer);
    read_tile(from, count, values);
    write(values, n, to);
  });
}

void quantize(const Tensor& x, const Tensor& out, std::span<const float> emphasis) {
  const DType dtype = out.dtype();
  if (has_grid(dtype))
    fail("{}: this format is read but not written; quantize with llama.cpp's tools", dtype);
  const auto write_tile = with_block_format(
      dtype, []<typename Format>(Format) { return &quantizer::quantize_tile<Format>; });
  const Elements floats(x);
  // Long enough for a tile that starts in any column.
  const Index columns = std::max<Index>(std::ssize(emphasis), 1);
  std::vector<float> repeated(columns + kTile, 1);
  for (std::size_t i = 0; i < repeated.size() && !emphasis.empty(); ++i) {
    repeated[i] = emphasis[i % columns];
  }
  for_each_tile(out, kTile * kSearchPasses, [&](Index first, Index n, Byte* to, Index count) {
    float values[kTile];
    read_into(floats + first, n, values);
    std::fill(values + n, values + kTile, 0.0F);
    check_range(values, dtype);
    write_tile(values, &repeated[first % columns], count, to);
  });
}

}  // namespace wick::cpu
