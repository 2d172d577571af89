#pragma once

#include "backends/cuda/kernels/params.h"
#include "core/window.h"

// As params.h, for the kernels that slide a window over images.
namespace wick::cuda {

/// A run of a batch's windows in row-major order, which are the columns of a matrix.
struct WindowColumns {
  void* matrix;
  i64 row_stride;
  i64 first, count;
  /// How many windows an image has.
  i64 height, width;
};

struct UnfoldParams {
  WindowColumns windows;
  /// Contiguous.
  const void* images;
  i64 channels, height, width;
  Window rows, columns;
};

struct StoreSumsParams {
  WindowColumns windows;
  void* images;
  i64 strides[4];
  i64 channels;
  const void* bias;
};

struct GroupNormParams {
  /// The last slab may be short.
  constexpr i64 positions_in(i64 slab) const {
    return slab + 1 < slabs ? slab_positions : positions - slab * slab_positions;
  }

  const void* x;
  const void* weight;
  const void* bias;
  void* out;
  /// [batch, slabs, channels, 2], and [batch, groups, 2] with each mean and 1 / deviation.
  float* moments;
  float* statistics;
  i64 batch, positions, channels, groups;
  i64 slabs, slab_positions;
  float eps;
};

struct PoolParams {
  void* x;
  void* y;
  i64* places;
  i64 planes;
  PoolAxis rows, columns;
};

}  // namespace wick::cuda
