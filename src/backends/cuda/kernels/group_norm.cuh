#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/kernels/threads.cuh"

// GroupNorm over [batch, positions, channels], in three kernels and a fixed order of summation.
// An image's positions are cut into slabs.
namespace wick::cuda {

/// One thread's share: kWidth channels of a slab. Neighbouring threads take neighbouring channels.
template <int kWidth>
struct SlabItem {
  SlabItem(const GroupNormParams& p, i64 item)
      : channel(item * kWidth % p.channels),
        slab(item * kWidth / p.channels),
        image(slab / p.slabs),
        count(p.positions_in(slab % p.slabs)),
        first((image * p.positions + slab % p.slabs * p.slab_positions) * p.channels + channel) {}

  static i64 total(const GroupNormParams& p) { return p.batch * p.slabs * p.channels / kWidth; }

  /// `slab` counts through the whole batch.
  i64 channel, slab, image;
  i64 count, first;
};

/// Each channel's mean in each slab, and the sum of its squared deviations from that.
template <typename T, int kWidth>
struct SlabMoments {
  using Params = GroupNormParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 i = thread_in_grid(); i < SlabItem<kWidth>::total(p); i += threads_in_grid()) {
      const SlabItem<kWidth> item(p, i);
      // Measured from one of the values, the squares do not drown in a large mean.
      const Vec<float, kWidth> origin = load_floats<T, kWidth>(p.x, item.first);
      Vec<float, kWidth> sum{};
      Vec<float, kWidth> squares{};
#pragma unroll 8
      for (i64 row = 0; row < item.count; ++row) {
        const auto x = load_floats<T, kWidth>(p.x, item.first + row * p.channels);
#pragma unroll
        for (int c = 0; c < kWidth; ++c) {
          sum[c] += x[c] - origin[c];
          squares[c] += (x[c] - origin[c]) * (x[c] - origin[c]);
        }
      }
      Vec<float, 2 * kWidth> moments;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        const float offset = sum[c] / static_cast<float>(item.count);
        moments[2 * c] = origin[c] + offset;
        moments[2 * c + 1] = squares[c] - sum[c] * offset;
      }
      store_floats<f32>(p.moments, 2 * (item.slab * p.channels + item.channel), moments);
    }
  }
};

/// A block for each group of each image joins those moments.
struct GroupMoments {
  using Params = GroupNormParams;

  static void run(const Params& p) {
    begin_kernel();
    const int width = static_cast<int>(p.channels / p.groups);
    const i64 first = blockIdx.x / p.groups * p.slabs * p.channels + blockIdx.x % p.groups * width;
    const auto average = [&](auto term) {
      float total = 0;
#pragma unroll 4
      for (int i = threadIdx.x; i < p.slabs * width; i += blockDim.x) {
        const auto moments =
            load_floats<f32, 2>(p.moments, 2 * (first + i / width * p.channels + i % width));
        total += term(static_cast<float>(p.positions_in(i / width)), moments[0], moments[1]);
      }
      return block_sum(total) / static_cast<float>(p.positions * width);
    };
    const float mean = average([](float count, float own, float) { return count * own; });
    const float variance = average([&](float count, float own, float squares) {
      return squares + count * (own - mean) * (own - mean);
    });
    if (threadIdx.x > 0) return;
    store_floats<f32, 2>(p.statistics, 2 * blockIdx.x, {mean, rsqrtf(variance + p.eps)});
  }
};

template <typename T, int kWidth, typename Activation>
struct NormalizeGroups {
  using Params = GroupNormParams;

  static void run(const Params& p) {
    constexpr int kRows = 8;
    begin_kernel();
    const int width = static_cast<int>(p.channels / p.groups);
    for (i64 i = thread_in_grid(); i < SlabItem<kWidth>::total(p); i += threads_in_grid()) {
      const SlabItem<kWidth> item(p, i);
      Vec<float, kWidth> mean, scale, bias;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        const int channel = static_cast<int>(item.channel) + c;
        const auto group =
            load_floats<f32, 2>(p.statistics, 2 * (item.image * p.groups + channel / width));
        mean[c] = group[0];
        scale[c] = group[1] * (p.weight ? load_float<T>(p.weight, channel) : 1);
        bias[c] = p.bias ? load_float<T>(p.bias, channel) : 0;
      }
      // Several rows are loaded first, since no load may pass a store that could alias it.
      for (i64 start = 0; start < item.count; start += kRows) {
        const auto place = [&](int row) { return item.first + (start + row) * p.channels; };
        Vec<float, kWidth> rows[kRows];
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (start + row < item.count) rows[row] = load_floats<T, kWidth>(p.x, place(row));
        }
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (start + row >= item.count) break;
#pragma unroll
          for (int c = 0; c < kWidth; ++c) {
            rows[row][c] = Activation::of((rows[row][c] - mean[c]) * scale[c] + bias[c]);
          }
          store_floats<T>(p.out, place(row), rows[row]);
        }
      }
    }
  }
};

}  // namespace wick::cuda
