#include <algorithm>
#include <vector>

#include "backends/cpu/linear_stages.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

// Quantized weights meet activations in 8 bits, so an outlier drowns the rest of its slice. Here a
// token that has one gets a second row, with what the rounding loses, and their products are added.
namespace wick::cpu {
namespace {

/// Tokens taken at once, which bounds the temporary memory.
constexpr Index kMaxPreciseTokens = 64;
/// An outlier is so many times larger than the largest activation in the median slice.
constexpr float kOutlierRatio = 20;

bool has_outlier(std::span<const RoundedSlice> slices) {
  float highest = 0;
  for (const RoundedSlice& slice : slices) highest = std::max(highest, slice.unit);
  const auto is_dwarfed = [&](float unit) { return kOutlierRatio * unit < highest; };
  return 2 * std::ranges::count_if(slices, is_dwarfed, &RoundedSlice::unit) >= std::ssize(slices);
}

void write_remainder(const float* x, std::span<const RoundedSlice> slices, float* remainder) {
  for (const RoundedSlice& slice : slices) {
    for (const std::int8_t level : slice.levels) {
      *remainder++ = *x++ - slice.unit * static_cast<float>(level);
    }
  }
}

Rows<float> float_rows(const Tensor& x) { return {data_as<float>(x), x.size(1)}; }

void multiply_precisely(const LinearArgs& args, const LinearStages& stages, Index first,
                        Index count) {
  const Index depth = args.x.size(1);
  const Tensor inputs = Tensor::empty({2 * count, depth}, DType::f32);
  const Rows<float> x = float_rows(inputs);
  std::vector<RoundedSlice> slices(depth / RoundedSlice::kSize);
  std::vector<Index> refined;
  for (Index i = 0; i < count; ++i) {
    stages.read_token(first + i, x[i]);
    kernels().round_slices(x[i], std::ssize(slices), slices.data(), 1);
    if (!has_outlier(slices)) continue;
    write_remainder(x[i], slices, x[count + std::ssize(refined)]);
    refined.push_back(i);
  }

  const Index rows = count + std::ssize(refined);
  const Index columns = args.out.size(1);
  const Tensor products = Tensor::empty({rows, args.gated ? 2 * columns : columns}, DType::f32);
  quantized_linear({.x = inputs.narrow(0, 0, rows), .weights = args.weights, .out = products});

  const Rows<float> y = float_rows(products);
  for (Index row = count; const Index i : refined) {
    kernels().binary(BinaryOp::add, y[i], y[row++], y.stride, y[i]);
  }
  parallel_for(count, y.stride, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index column = 0; column < columns; column += kChunk) {
        const Index n = std::min(kChunk, columns - column);
        stages.finish(first + i, column, n, {y[i] + column, columns});
      }
    }
  });
}

}  // namespace

void precise_quantized_linear(const LinearArgs& args) {
  const LinearStages stages(args);
  const Index tokens = args.x.size(0);
  for (Index first = 0; first < tokens; first += kMaxPreciseTokens) {
    multiply_precisely(args, stages, first, std::min(kMaxPreciseTokens, tokens - first));
  }
}

}  // namespace wick::cpu
