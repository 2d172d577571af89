#pragma once

#include "backends/cuda/kernels/wgmma.cuh"

namespace wick::cuda {

/// The threads that multiply together: a warp with mma.sync, or with kWgmma, a warpgroup. A kernel
/// that is written for teams runs on both. Products of 16-bit PanelTiles start in order, and their
/// registers may be touched only after `wait`.
template <typename T, bool kWgmma>
struct Team {
  static constexpr int kWarps = kWgmma ? kWarpgroupWarps : 1;
  static constexpr int kRows = kWarps * kMmaRows;

  static int index() { return kWgmma ? warpgroup_index() : warp_index(); }
  /// The first of this warp's rows among the team's.
  static int warp_row() { return warp_index() % kWarps * kMmaRows; }

  /// c = a × b over kDepth, for a's kRows lines from `a_first` and b's 2N lines from `b_first`.
  template <int kDepth, Depth kA, Depth kB, int N>
  static void multiply(float (&c)[N], auto a, int a_first, auto b, int b_first) {
    if constexpr (kWgmma) {
      begin_products(c);
#pragma unroll
      for (int depth = 0; depth < kDepth; depth += kMmaDepth) {
        Wgmma<T, 2 * N>::template multiply<kA, kB>(c, descriptor<T, kA>(a, a_first, depth),
                                                   descriptor<T, kB>(b, b_first, depth), depth > 0);
      }
      commit_products();
    } else {
      clear(c);
#pragma unroll
      for (int depth = 0; depth < kDepth; depth += kMmaDepth) {
        add_product<kB>(c, load_a<kA>(a, a_first, depth), b, b_first, depth);
      }
    }
  }

  /// c += a × b, where b's depth runs down.
  template <int N, int kSteps>
  static void accumulate(float (&c)[N], Fragment (&a)[kSteps], auto b, int b_first) {
    if constexpr (kWgmma) begin_products(c, a);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (kWgmma) {
        Wgmma<T, 2 * N>::template multiply<Depth::down>(
            c, a[step], descriptor<T, Depth::down>(b, b_first, step * kMmaDepth), true);
      } else {
        add_product<Depth::down>(c, a[step], b, b_first, step * kMmaDepth);
      }
    }
    if constexpr (kWgmma) commit_products();
  }

  /// Waits until only the newest kPending products are under way, and so for these registers.
  template <int kPending>
  static void wait(auto&... registers) {
    if constexpr (kWgmma) wait_for_products<kPending>(registers...);
  }

  /// After this barrier, every team can multiply what any thread has stored in shared memory.
  static void share_tiles() {
    if constexpr (kWgmma) fence_shared_for_async();
    __syncthreads();
  }

 private:
  template <Depth kB, int N>
  static void add_product(float (&c)[N], const Fragment& a, auto b, int b_first, int depth) {
#pragma unroll
    for (int line = 0; line < 2 * N; line += 16)
      mma<T>(&c[line / 2], a, load_b<kB>(b, b_first + line, depth));
  }
};

}  // namespace wick::cuda
