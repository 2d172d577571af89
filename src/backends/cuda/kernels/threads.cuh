#pragma once

#include "backends/cuda/kernels/types.cuh"

// How threads work together: within a warp, within a block, and from one kernel to the next.
namespace wick::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr u32 kAllLanes = 0xFFFFFFFF;

inline int lane_index() { return threadIdx.x % kWarpSize; }
inline int warp_index() { return threadIdx.x / kWarpSize; }
inline int warps_in_block() { return blockDim.x / kWarpSize; }
inline i64 thread_in_grid() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }
inline i64 threads_in_grid() { return i64{gridDim.x} * blockDim.x; }

/// Tells the compiler that a warp agrees on a value. What follows from such values, in loops that
/// do, stays in uniform registers; wgmma takes its descriptors from those.
template <typename T>
T uniform(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

/// Leaves an error for the host to throw.
inline void report(volatile IndexFault* fault, IndexKind kind, i64 index, i64 size) {
  if (fault->kind != IndexKind::none) return;
  fault->index = index;
  fault->size = size;
  __threadfence_system();
  fault->kind = kind;
}

/// Reports an index that is not.
inline bool is_in_range(i64 index, i64 size, IndexFault* fault,
                        IndexKind kind = IndexKind::element) {
  if (index >= 0 && index < size) return true;
  report(fault, kind, index, size);
  return false;
}

// From Hopper on, a kernel may start while the one in front still runs.

/// Lets the next kernel start, once every block has said so.
inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Every thread calls this before it reads or writes anything but frozen weights. Such data is
/// never read through `__restrict__` or `ld.global.nc`, since those loads may move above the wait.
inline void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// How a kernel starts if it has nothing to fetch early.
inline void begin_kernel() {
  release_next_kernel();
  wait_for_inputs();
}

struct Plus {
  template <typename T>
  T operator()(T a, T b) const {
    return a + b;
  }
};

/// Ignores NaN.
struct Larger {
  float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <typename T>
T shuffle_xor(T value, int mask) {
  static_assert(sizeof(T) % sizeof(u32) == 0);
  u32 words[sizeof(T) / sizeof(u32)];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = __shfl_xor_sync(kAllLanes, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// Combines the values of each run of kLanes lanes; all of them get the result.
template <int kLanes = kWarpSize, typename T, typename Combine>
T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

/// Lane i gets the sum of all lanes' `values[i]`. That takes about N shuffles, and not 5 × N.
template <int N, int kMask = 1>
float warp_sum_of_each(const float (&values)[N]) {
  static_assert(N * kMask <= kWarpSize);
  if constexpr (kMask == kWarpSize) {
    return values[0];
  } else {
    const bool keeps_odd = (lane_index() & kMask) != 0;
    float kept[ceil_div(N, 2)];
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      const float even = values[i];
      const float odd = values[i + 1 < N ? i + 1 : i];
      kept[i / 2] = (keeps_odd ? odd : even) + shuffle_xor(keeps_odd ? even : odd, kMask);
    }
    return warp_sum_of_each<ceil_div(N, 2), 2 * kMask>(kept);
  }
}

/// The sum of the values of this lane and of those in front.
template <typename T>
T warp_running_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

/// Combines the values of a block of whole warps; all threads get the result.
template <typename T, typename Combine>
T block_reduce(T value, T identity, Combine combine) {
  __shared__ T of_warp[kWarpSize];
  value = warp_reduce(value, combine);
  __syncthreads();  // The last call's readers are done.
  if (lane_index() == 0) of_warp[warp_index()] = value;
  __syncthreads();
  const bool present = lane_index() < warps_in_block();
  return warp_reduce(present ? of_warp[lane_index()] : identity, combine);
}

/// The sum of the values of the threads in front, in a block of whole warps, and that of all.
struct Prefix {
  int before, total;
};

inline Prefix block_prefix(int value) {
  __shared__ int of_warp[kWarpSize];
  const int so_far = warp_running_sum(value);
  __syncthreads();  // The last call's readers are done.
  if (lane_index() == kWarpSize - 1) of_warp[warp_index()] = so_far;
  __syncthreads();
  const int other = lane_index() < warps_in_block() ? of_warp[lane_index()] : 0;
  return {warp_reduce(lane_index() < warp_index() ? other : 0, Plus{}) + so_far - value,
          warp_reduce(other, Plus{})};
}

inline float block_sum(float value) { return block_reduce(value, 0.0F, Plus{}); }
inline float block_max(float value) { return block_reduce(value, -kInfinity, Larger{}); }

}  // namespace wick::cuda
