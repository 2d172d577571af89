#pragma once

#include "backends/cuda/kernels/threads.cuh"

// Reading weights, which nobody writes and which will not be read again soon.
//
// About 64 KiB under way from each multiprocessor keep the memory busy. More would only queue, and
// every other load would wait behind it. So kernels that have room for more pace themselves.
namespace wick::cuda {

/// Has the L2 cache give these bytes up before activations, and before the kernels' own code.
inline u64 read_once() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

inline u64 read_often() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  return policy;
}

template <int kWords>
Vec<u32, kWords> load_streaming(const void* address) {
  Vec<u32, kWords> v;
  if constexpr (kWords > 4) {
    for (int i = 0; i < kWords; i += 4) {
      const Vec<u32, 4> part = load_streaming<4>(static_cast<const u32*>(address) + i);
      memcpy(&v[i], &part, sizeof(part));
    }
  } else if constexpr (kWords == 1) {
    asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(v[0]) : "l"(address));
  } else if constexpr (kWords == 4 && kArch >= 90) {
    asm volatile(
        "ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
        : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
        : "l"(address), "l"(read_once()));
  } else if constexpr (kWords == 4) {
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
                 : "l"(address));
  } else {
    static_assert(kWords == 2);
    asm volatile("ld.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                 : "=r"(v[0]), "=r"(v[1])
                 : "l"(address));
  }
  return v;
}

/// Asks for some bytes to be brought to the L2 cache. That is safe at any time, since all
/// multiprocessors share that cache.
inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// The whole block calls this.
inline void prefetch_to_l2(const void* start, int bytes) {
  constexpr int kStep = 64;
  for (int at = threadIdx.x * kStep; at < bytes; at += blockDim.x * kStep)
    prefetch_line(static_cast<const u8*>(start) + at);
}

}  // namespace wick::cuda
