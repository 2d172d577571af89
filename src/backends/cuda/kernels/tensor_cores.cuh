#pragma once

#include "backends/cuda/kernels/tiles.cuh"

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

/// Accumulators stay in registers only if every loop over them unrolls, which a range-for may not.
template <int N>
void clear(float (&c)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) c[i] = 0;
}

/// Turing's tensor cores know only f16, so bf16 is converted on its way to them.
template <typename T>
using MmaType = Choose<(kArch >= 80), T, f16>;

/// A 16 × 16 operand: the A of one product, or the B of two neighbouring ones.
using Fragment = Vec<u32, 4>;

/// Keeps the compiler from moving a use of these registers across the next or the last asm.
template <int N>
void pin(float (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}

template <int N>
void pin(Fragment (&fragments)[N]) {
#pragma unroll
  for (int i = 0; i < 4 * N; ++i) asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
}

/// The 16 × 16 square at (row, column) of a 16-bit tile, a quarter at a time.
template <bool kDownFirst, bool kTranspose>
Fragment load_square(auto tile, u32 row, u32 column) {
  const u32 lane = lane_index();
  const u32 down = kDownFirst ? lane / 8 % 2 : lane / 16;
  const u32 across = kDownFirst ? lane / 16 : lane / 8 % 2;
  const u32 address = tile.at(8 * down + lane % 8, 2 * column + kVectorBytes * across);
  return load_matrices<kTranspose>(address + row * tile.kRowBytes);
}

// An operand's 16 lines from `line`, which become rows or columns of the product, at `depth`.

template <Depth kDepth>
Fragment load_a(auto tile, int line, int depth) {
  return kDepth == Depth::across ? load_square<true, false>(tile, line, depth)
                                 : load_square<false, true>(tile, depth, line);
}

template <Depth kDepth>
Fragment load_b(auto tile, int line, int depth) {
  return kDepth == Depth::across ? load_square<false, false>(tile, line, depth)
                                 : load_square<true, true>(tile, depth, line);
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

/// c[16 × 8] += a[16 × 32] × b[32 × 8], in e4m3. From Ada on.
inline void mma_k32(float* c, const Fragment& a, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// c[16 × 16] += a × b.
template <typename T>
void mma(float* c, const Fragment& a, const Fragment& b) {
  mma_k16<T>(c, a, b[0], b[1]);
  mma_k16<T>(c + 4, a, b[2], b[3]);
}

/// An 8 × 8 matrix of 16-bit words, of which a thread has two neighbours in a row.
inline u32 transpose_matrix(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

inline u32 pack_e4m3(float a, float b, float c, float d) {
  u32 word;
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
      " cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high};}"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
}

/// Rounds 32 bytes' worth of a product's columns into the A operand of the next, with nothing
/// crossing lanes. For 8 bits, that orders each 16 columns as 0, 1, 8, 9, 2, 3, 10, 11, and so on;
/// B has to follow suit.
template <typename T>
Fragment to_operand(const float* c) {
  if constexpr (sizeof(T) == 1) {
    return {pack_e4m3(c[0], c[1], c[4], c[5]), pack_e4m3(c[2], c[3], c[6], c[7]),
            pack_e4m3(c[8], c[9], c[12], c[13]), pack_e4m3(c[10], c[11], c[14], c[15])};
  } else {
    using M = MmaType<T>;
    return {pack<M>(c[0], c[1]), pack<M>(c[2], c[3]), pack<M>(c[4], c[5]), pack<M>(c[6], c[7])};
  }
}

}  // namespace wick::cuda
