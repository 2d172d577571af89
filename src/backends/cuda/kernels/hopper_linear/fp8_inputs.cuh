#pragma once

#include "backends/cuda/kernels/hopper_linear/params.h"
#include "backends/cuda/kernels/packed/inputs.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// A block normalizes a row, and rounds it to FP8 with a scale of its own. The columns go in the
/// order in which Fp8Weights finds its codes.
template <typename Source>
struct RoundToFp8 {
  using Params = Fp8InputParams;

  static void run(const Params& p) {
    release_next_kernel();
    const Source input(p.input, blockIdx.x);
    const int count = p.input.depth / Params::kColumns;
    wait_for_inputs();
    // A thread's first pieces are often its only ones.
    const typename Source::Loaded first[2] = {input.load(2 * threadIdx.x),
                                              input.load(2 * threadIdx.x + 1)};
    const auto for_each_share = [&](auto visit) {
      if (threadIdx.x < count) visit(threadIdx.x, first[0], first[1]);
      for (int i = threadIdx.x + blockDim.x; i < count; i += blockDim.x)
        visit(i, input.load(2 * i), input.load(2 * i + 1));
    };

    float squares = 0;
    float largest = 0x1p-100F;
    for_each_share([&](int /*i*/, const auto& early, const auto& late) {
      if constexpr (Source::kNorm) squares += early.squares() + late.squares();
      const Floats a = early.before_scale();
      const Floats b = late.before_scale();
#pragma unroll
      for (int j = 0; j < kPieceLength; ++j)
        largest = fmaxf(largest, fmaxf(fabsf(a[j]), fabsf(b[j])));
    });
    if constexpr (Source::kNorm) squares = block_sum(squares);
    largest = block_reduce(largest, 0.0F, Larger{});
    if (threadIdx.x == 0) p.scales[blockIdx.x] = largest * input.scale(squares);

    const float factor = Params::kLargest / largest;
    auto* const row = static_cast<Vec<u32, 4>*>(p.input.arranged) + i64{blockIdx.x} * count;
    for_each_share([&](int i, const auto& early, const auto& late) {
      const Floats a = early.before_scale();
      const Floats b = late.before_scale();
      Vec<u32, 4> words;
#pragma unroll
      for (int j = 0; j < kPieceLength; j += 2)
        words[j / 2] =
            pack_e4m3(a[j] * factor, b[j] * factor, a[j + 1] * factor, b[j + 1] * factor);
      row[i / 4 * 4 + i % 2 * 2 + i / 2 % 2] = words;
    });
  }
};

}  // namespace wick::cuda
