#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// The blocks that were launched to work as one, which before Hopper is always a single block. All
/// their threads make the same calls.
class Cluster {
 public:
  static constexpr int kMaxBlocks = 8;

  /// A block's shared memory may be touched only once it has started.
  Cluster() { sync(); }

  static int size() {
    int blocks = 1;
    if constexpr (kArch >= 90) asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
    return blocks;
  }
  static int rank() { return blockIdx.x % size(); }
  static int index() { return blockIdx.x / size(); }
  static int threads() { return size() * blockDim.x; }
  static int thread() { return rank() * blockDim.x + threadIdx.x; }

  static void sync() {
    if (size() == 1) {
      __syncthreads();
    } else if constexpr (kArch >= 90) {
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    }
  }

  /// The same shared variable in another block.
  template <typename T>
  static T* twin(T* variable, int block) {
    if constexpr (kArch >= 90) asm("mapa.u64 %0, %0, %1;" : "+l"(variable) : "r"(block));
    return variable;
  }

  /// As `block_reduce`.
  template <typename T, typename Combine>
  T reduce(T value, T identity, Combine combine) {
    // A block that is one call ahead writes to the other half.
    __shared__ T of_block[2][kMaxBlocks];
    value = block_reduce(value, identity, combine);
    if (size() == 1) return value;
    T* const values = of_block[half_ ^= 1];
    if (threadIdx.x < size()) *twin(values + rank(), threadIdx.x) = value;
    sync();
    const int block = lane_index() % kMaxBlocks;
    return warp_reduce<kMaxBlocks>(block < size() ? values[block] : identity, combine);
  }

 private:
  int half_ = 0;
};

}  // namespace wick::cuda
