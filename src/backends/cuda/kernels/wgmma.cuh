#pragma once

#include "backends/cuda/kernels/tensor_cores.cuh"

// Hopper's asynchronous products. Four warps multiply 64 rows by N columns over 32 bytes of depth.
namespace wick::cuda {

inline constexpr int kWarpgroupWarps = 4;
inline constexpr int kWarpgroupSize = kWarpgroupWarps * kWarpSize;
inline constexpr int kWgmmaRows = 64;
inline constexpr int kWgmmaDepthBytes = 32;

inline int warpgroup_index() { return uniform(threadIdx.x / kWarpgroupSize); }

/// The instruction lists its N / 2 accumulators one by one, which no template can spell, so the
/// host writes the specializations that a kernel needs (launch/wgmma.cpp). Each has
///
///   template <Depth kA, Depth kB>
///   static void multiply(float (&d)[N / 2], u64 a, u64 b, bool accumulate);
///   template <Depth kB>
///   static void multiply(float (&d)[N / 2], const Fragment& a, u64 b, bool accumulate);
///
/// where a u64 comes from `descriptor`. Only 16-bit operands may have their depth run down.
template <typename T, int N>
struct Wgmma;

/// Describes the operand of a PanelTile that starts at `line` and `depth`.
template <typename T, Depth kDepth>
u64 descriptor(auto tile, u32 line, u32 depth) {
  constexpr u64 kSwizzle128 = u64{1} << 62;
  constexpr u64 kEightRows = u64{8 * tile.kRowBytes / 16} << 32;
  constexpr u32 kNextPanel = (kDepth == Depth::down ? tile.kPanelBytes / 16 : 1) << 16;
  const u32 row = kDepth == Depth::down ? depth : line;
  const u32 byte = (kDepth == Depth::down ? line : depth) * sizeof(T);
  const u32 offset =
      byte / tile.kRowBytes * tile.kPanelBytes + row * tile.kRowBytes + byte % tile.kRowBytes;
  return kSwizzle128 | kEightRows | ((tile.base & 0x3FFFF) / 16 + kNextPanel + offset / 16);
}

/// Opens a group of products on these registers.
void begin_products(auto&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until only the newest kPending groups are under way, and so for these registers.
template <int kPending>
void wait_for_products(auto&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  (pin(registers), ...);
}

/// Makes this thread's stores to shared memory visible to wgmma and TMA.
inline void fence_shared_for_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

}  // namespace wick::cuda
