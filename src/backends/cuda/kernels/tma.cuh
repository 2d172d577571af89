#pragma once

#include "backends/cuda/kernels/barrier.cuh"

// Hopper's tensor memory accelerator copies a box of a tensor to shared memory, with zeros for
// whatever lies outside the tensor.
namespace wick::cuda {

/// A box's first element, innermost dimension first.
using Corner = Vec<int, 4>;

/// With kBlocks > 1, the box lands, and is counted, in each block of the cluster.
template <int kBlocks = 1>
void load_box(u32 target, const TensorMap& map, Corner at, Barrier& landed) {
  if constexpr (kBlocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(target),
        "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(landed.address())
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(target),
        "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(landed.address()),
        "h"(u16{(1 << kBlocks) - 1})
        : "memory");
  }
}

/// With a policy for the L2 cache.
inline void load_box(u32 target, const TensorMap& map, Corner at, Barrier& landed, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(target),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(landed.address()), "l"(policy)
      : "memory");
}

/// Plain bytes, a multiple of 16.
inline void load_bytes(u32 target, const void* source, int bytes, Barrier& landed, u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(landed.address()), "l"(policy)
      : "memory");
}

/// Saves the first box a trip to memory.
inline void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

/// The way back. What lies outside the tensor is dropped.
inline void store_box(u32 source, const TensorMap& map, Corner at) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
      " cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(source)
      : "memory");
}

/// Waits until the shared memory of this thread's stores may be written again.
inline void wait_until_boxes_are_read() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

inline void prefetch_box_to_l2(const TensorMap& map, Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]));
}

}  // namespace wick::cuda
