#pragma once

#include "backends/cuda/kernels/threads.cuh"

// The instructions that fill and read shared memory, which is addressed by 32-bit offsets.
namespace wick::cuda {

extern __shared__ __align__(1024) u8 dynamic_shared[];

inline u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// The way back, for an address in the dynamic shared memory.
template <typename T>
T& shared_at(u32 address) {
  return *reinterpret_cast<T*>(dynamic_shared + (address - shared_address(dynamic_shared)));
}

inline void store_word(u32 target, u32 word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(target), "r"(word) : "memory");
}

inline void store_shared(u32 target, const Vec<u32, 4>& v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(target), "r"(v[0]), "r"(v[1]),
               "r"(v[2]), "r"(v[3])
               : "memory");
}

/// Four 8 × 8 matrices of 16-bit words; lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTranspose>
Vec<u32, 4> load_matrices(u32 source) {
  Vec<u32, 4> v;
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
                 : "r"(source)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
                 : "r"(source)
                 : "memory");
  }
  return v;
}

/// The reverse of `load_matrices`, from Hopper on.
template <bool kTranspose = false>
void store_matrices(u32 target, const Vec<u32, 4>& v) {
  if constexpr (kTranspose) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(target),
        "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
        : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(target),
                 "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
                 : "memory");
  }
}

/// Starts copying 16 bytes to shared memory, or zeros if `valid` is false. From Ampere on.
inline void copy_async(u32 target, const void* source, bool valid) {
  asm volatile(
      "{.reg .pred ignore; setp.eq.u32 ignore, %2, 0;"
      " cp.async.cg.shared.global [%0], [%1], 16, ignore;}" ::"r"(target),
      "l"(source), "r"(u32{valid})
      : "memory");
}

/// Closes a group of copies.
inline void commit_copies() {
  if constexpr (kArch >= 80) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until only this thread's newest kPending groups are still under way.
template <int kPending>
void wait_for_copies() {
  if constexpr (kArch >= 80) asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace wick::cuda
