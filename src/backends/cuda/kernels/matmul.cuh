#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// The product that needs neither cuBLASLt nor tensor cores: any float types, any strides.
///
/// A block of 16 × 16 threads computes a square tile. Slabs of both operands pass through shared
/// memory, widened, depth first, and each thread keeps four 4 × 4 patches of the tile in registers.
template <typename A, typename B, typename Out>
struct Matmul {
  using Params = MatmulParams;
  static constexpr int kThreads = 256;
  static constexpr int kTile = 128;
  static constexpr int kDepth = 16;
  static constexpr int kPatch = 4;
  static constexpr int kPerThread = 2 * kPatch;
  using Sum = Total<Out>;
  using Slab = Sum[kDepth][kTile + kPatch];  // Padded against bank conflicts.

  /// Which row or column of the tile is number `i` of those of the thread at `position`.
  static int line(int position, int i) {
    return position * kPatch + i % kPatch + i / kPatch * (kTile / 2);
  }

  template <typename T>
  static void load(Slab& slab, const T* source, i64 line_stride, i64 depth_stride, i64 lines,
                   i64 depth) {
#pragma unroll 2
    for (int step = 0; step < kTile * kDepth / kThreads; ++step) {
      // Neighbouring threads read neighbouring elements, whichever way the matrix lies.
      const int i = step * kThreads + threadIdx.x;
      const int d = depth_stride == 1 ? i % kDepth : i / kTile;
      const int l = depth_stride == 1 ? i / kDepth : i % kTile;
      slab[d][l] = l < lines && d < depth ? widen(source[l * line_stride + d * depth_stride]) : 0;
    }
  }

  static void run(const Params& p) {
    __shared__ alignas(kVectorBytes) Slab a_slab;
    __shared__ alignas(kVectorBytes) Slab b_slab;
    begin_kernel();
    const i64 row_tiles = ceil_div<i64>(p.m, kTile);
    const i64 column_tiles = ceil_div<i64>(p.n, kTile);
    const i64 row = blockIdx.x % row_tiles * kTile;
    const i64 column = blockIdx.x / row_tiles % column_tiles * kTile;
    const i64 batch = blockIdx.x / row_tiles / column_tiles;
    const A* a = static_cast<const A*>(p.a.data) + batch * p.a.batch_stride + row * p.a.row_stride;
    const B* b =
        static_cast<const B*>(p.b.data) + batch * p.b.batch_stride + column * p.b.column_stride;
    const int y = threadIdx.x / 16;
    const int x = threadIdx.x % 16;

    Sum sums[kPerThread][kPerThread] = {};
    for (i64 k = 0; k < p.k; k += kDepth) {
      load(a_slab, a + k * p.a.column_stride, p.a.row_stride, p.a.column_stride, p.m - row,
           p.k - k);
      load(b_slab, b + k * p.b.row_stride, p.b.column_stride, p.b.row_stride, p.n - column,
           p.k - k);
      __syncthreads();
#pragma unroll 4
      for (int d = 0; d < kDepth; ++d) {
#pragma unroll
        for (int i = 0; i < kPerThread; ++i) {
#pragma unroll
          for (int j = 0; j < kPerThread; ++j) {
            sums[i][j] += a_slab[d][line(y, i)] * b_slab[d][line(x, j)];
          }
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
#pragma unroll
      for (int j = 0; j < kPerThread; ++j) {
        if (row + line(y, i) >= p.m || column + line(x, j) >= p.n) continue;
        const i64 index = batch * p.out.batch_stride + (row + line(y, i)) * p.out.row_stride +
                          column + line(x, j);
        const float addend = p.addend ? load_float<Out>(p.addend, index) : 0;
        const float bias = p.bias ? load_float<Out>(p.bias, column + line(x, j)) : 0;
        static_cast<Out*>(p.out.data)[index] = convert<Out>(sums[i][j] + bias + addend);
      }
    }
  }
};

}  // namespace wick::cuda
