#pragma once

#include "cuda/kernels/tensor_cores.cuh"

// Tiles of 16-bit floats in shared memory: how they get there, and how tensor cores read them.
namespace wick::cuda {

extern __shared__ __align__(1024) u8 dynamic_shared[];

/// Columns are padded to whole products, and each row by 16 more bytes. Rows are then an odd number
/// of vectors apart, so that the eight rows of an `ldmatrix` lie in different banks.
template <int kRowCount, int kColumnCount>
struct SharedTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kPaddedColumns = ceil_div(kColumns, kMmaDepth) * kMmaDepth;
  static constexpr int kRowBytes = 2 * kPaddedColumns + kVectorBytes;
  static constexpr int kBytes = kRows * kRowBytes;

  u32 base;

  /// Tile number `index` of a row of such tiles.
  SharedTile operator[](int index) const { return {base + index * kBytes}; }
  u32 at(int row, int column) const { return base + row * kRowBytes + 2 * column; }

  // The 16 × 16 square at (row, column), as an operand. "Depth" is what a product sums over.

  Fragment a_with_depth_across(int row, int column) const { return down_first<false>(row, column); }
  Fragment a_with_depth_down(int row, int column) const { return across_first<true>(row, column); }
  Fragment b_with_depth_across(int row, int column) const {
    return across_first<false>(row, column);
  }
  Fragment b_with_depth_down(int row, int column) const { return down_first<true>(row, column); }

 private:
  template <bool kTranspose>
  Fragment down_first(int row, int column) const {
    const int lane = lane_index();
    return load_matrices<kTranspose>(at(lane % 16, lane / 16 * 8) + row * kRowBytes + 2 * column);
  }

  template <bool kTranspose>
  Fragment across_first(int row, int column) const {
    const int lane = lane_index();
    return load_matrices<kTranspose>(at(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 8) +
                                     row * kRowBytes + 2 * column);
  }
};

/// Starts copying 16 bytes to shared memory, or zeros if `valid` is false.
inline void copy_async(u32 target, const void* source, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(valid ? kVectorBytes : 0)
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

inline void store_shared(u32 target, const Vec<u32, 4>& v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(target), "r"(v[0]), "r"(v[1]),
               "r"(v[2]), "r"(v[3])
               : "memory");
}

/// Values beyond f16's range become its largest.
inline u32 bf16_pair_to_f16(u32 pair) {
  constexpr float kLargest = 65504;
  const float2 wide = unpack<bf16>(pair);
  return pack<f16>(clamp(wide.x, -kLargest, kLargest), clamp(wide.y, -kLargest, kLargest));
}

/// Where one row of a tile comes from. A row that is not valid is never read, and becomes zeros.
template <typename T>
struct SourceRow {
  const T* data;
  bool valid;
};

/// Brings tiles from global memory while the block computes; eight threads share a row.
///
/// From Ampere on, `start` issues cp.async and `finish` is empty. Turing has no cp.async: there
/// `start` loads into registers and `finish` stores them, so one tile can be under way at a time.
/// Either way, the tile is there after `finish`, `wait_for_copies` and a barrier.
template <typename T, typename Tile, int kThreads>
class TileLoader {
 public:
  /// `source(first, more)` gives the SourceRow of row first + more, where `first` is the same for
  /// all of a thread's rows and `more` for all threads. Columns from `columns` on become zeros.
  void start(Tile tile, auto source, int columns = Tile::kColumns) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!has_row(pass)) continue;
      const SourceRow<T> from = source(row(0), pass * kRowsPerPass);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (!has_column(step)) continue;
        const bool valid = from.valid && column(step) < columns;
        const T* address = from.data + column(step);
        if constexpr (kArch >= 80) {
          copy_async(tile.at(row(pass), column(step)), address, valid);
        } else {
          staged_[pass][step] =
              valid ? *reinterpret_cast<const Vec<u32, 4>*>(address) : Vec<u32, 4>{};
        }
      }
    }
  }

  void finish(Tile tile) {
    if constexpr (kArch < 80) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          Vec<u32, 4> vector = staged_[pass][step];
#pragma unroll
          for (u32& pair : vector.values) pair = kSame<T, bf16> ? bf16_pair_to_f16(pair) : pair;
          if (has_row(pass) && has_column(step))
            store_shared(tile.at(row(pass), column(step)), vector);
        }
      }
    }
  }

 private:
  static constexpr u32 kLanes = 8;
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kRowsPerPass = kThreads / kLanes;
  static constexpr int kColumnsPerStep = kLanes * kWidth;
  static constexpr int kPasses = ceil_div(Tile::kRows, kRowsPerPass);
  static constexpr int kSteps = ceil_div(Tile::kPaddedColumns, kColumnsPerStep);

  static int row(int pass) { return threadIdx.x / kLanes + pass * kRowsPerPass; }
  static int column(int step) { return threadIdx.x % kLanes * kWidth + step * kColumnsPerStep; }
  static bool has_row(int pass) {
    return (pass + 1) * kRowsPerPass <= Tile::kRows || row(pass) < Tile::kRows;
  }
  static bool has_column(int step) {
    return (step + 1) * kColumnsPerStep <= Tile::kPaddedColumns ||
           column(step) < Tile::kPaddedColumns;
  }

  Vec<u32, 4> staged_[kPasses][kSteps];
};

}  // namespace wick::cuda
