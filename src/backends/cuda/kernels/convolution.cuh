#pragma once

#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/kernels/threads.cuh"

// The two ends of a convolution that runs as a matrix product. A thread takes one channel of one
// window, and neighbouring threads take neighbouring windows.
namespace wick::cuda {

struct WindowItem {
  WindowItem(const WindowColumns& windows, i64 item)
      : channel(item / windows.count), column(item % windows.count) {
    const i64 line = (windows.first + column) / windows.width;
    image = line / windows.height;
    y = line % windows.height;
    x = (windows.first + column) % windows.width;
  }

  i64 channel, column;
  i64 image, y, x;
};

/// Writes a row for each tap of each channel. Only the size of T matters.
template <typename T>
struct Unfold {
  using Params = UnfoldParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 taps = p.rows.size * p.columns.size;
    for (i64 i = thread_in_grid(); i < p.channels * p.windows.count; i += threads_in_grid()) {
      const WindowItem item(p.windows, i);
      const T* plane = static_cast<const T*>(p.images) +
                       (item.image * p.channels + item.channel) * p.height * p.width;
      T* out = static_cast<T*>(p.windows.matrix) + item.channel * taps * p.windows.row_stride +
               item.column;
      for (i64 row = 0; row < p.rows.size; ++row) {
        const i64 y = p.rows.start(item.y) + row * p.rows.dilation;
        for (i64 column = 0; column < p.columns.size; ++column, out += p.windows.row_stride) {
          const i64 x = p.columns.start(item.x) + column * p.columns.dilation;
          const bool is_inside = y >= 0 && y < p.height && x >= 0 && x < p.width;
          *out = is_inside ? plane[y * p.width + x] : T{};
        }
      }
    }
  }
};

/// Takes a row of f32 sums for each channel to their places, with the bias.
template <typename T>
struct StoreSums {
  using Params = StoreSumsParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 i = thread_in_grid(); i < p.channels * p.windows.count; i += threads_in_grid()) {
      const WindowItem item(p.windows, i);
      const float sum =
          load_float<f32>(p.windows.matrix, item.channel * p.windows.row_stride + item.column);
      const float bias = p.bias ? load_float<T>(p.bias, item.channel) : 0;
      const i64 place = item.image * p.strides[0] + item.channel * p.strides[1] +
                        item.y * p.strides[2] + item.x * p.strides[3];
      static_cast<T*>(p.images)[place] = convert<T>(sum + bias);
    }
  }
};

}  // namespace wick::cuda
