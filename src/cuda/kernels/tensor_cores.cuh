#pragma once

#include "cuda/kernels/threads.cuh"

// Warp-wide matrix products with mma.sync, from Turing on.
//
// A warp holds 16 rows of a product. With g = lane / 4 and q = lane % 4, a thread's accumulator i
// is row g + 8 × (i / 2 % 2) and column 8 × (i / 4) + 2q + i % 2. wgmma has the same layout.
namespace wick::cuda {

inline constexpr int kMmaRows = 16;
inline constexpr int kMmaDepth = 16;

/// Which of the thread's two rows accumulator i belongs to.
constexpr int half_of(int i) { return i / 2 % 2; }
/// Accumulator i's column, counted from the thread's first.
constexpr int column_of(int i) { return 8 * (i / 4) + i % 2; }
inline int first_column_of_thread() { return 2 * (lane_index() % 4); }
inline int row_of_thread(int half) { return lane_index() / 4 + 8 * half; }

/// Turing's tensor cores know only f16, so bf16 is converted on its way to them.
template <typename T>
using MmaType = Choose<(kArch >= 80), T, f16>;

/// A 16 × 16 operand: the A of one product, or the B of two neighbouring ones.
using Fragment = Vec<u32, 4>;

inline u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// Four 8 × 8 matrices; lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTranspose>
Fragment load_matrices(u32 address) {
  Fragment f;
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(address)
                 : "memory");
  }
  return f;
}

/// c[16 × 8] += a[16 × 8] × b[8 × 8].
inline void mma_k8(float* c, u32 a0, u32 a1, u32 b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

/// c[16 × 8] += a[16 × 16] × b[16 × 8].
template <typename T>
void mma_k16(float* c, const Fragment& a, u32 b0, u32 b1) {
  if constexpr (kArch < 80) {
    mma_k8(c, a[0], a[1], b0);
    mma_k8(c, a[2], a[3], b1);
  } else if constexpr (kSame<T, f16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

/// c[16 × 16] += a × b.
template <typename T>
void mma(float* c, const Fragment& a, const Fragment& b) {
  mma_k16<T>(c, a, b[0], b[1]);
  mma_k16<T>(c + 4, a, b[2], b[3]);
}

/// Rounds 16 columns of a product into the A operand of the next. Nothing crosses lanes.
template <typename T>
Fragment to_operand(const float* c) {
  using M = MmaType<T>;
  return {pack<M>(c[0], c[1]), pack<M>(c[2], c[3]), pack<M>(c[4], c[5]), pack<M>(c[6], c[7])};
}

}  // namespace wick::cuda
