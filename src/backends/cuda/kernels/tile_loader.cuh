#pragma once

#include "backends/cuda/kernels/cache_codes.cuh"
#include "backends/cuda/kernels/tiles.cuh"

namespace wick::cuda {

/// Eight bf16 as f16. If they are too large for it, or all too small, they become NaN, which marks
/// the results that have to be computed again.
inline Vec<u32, 4> narrowed_to_f16(Vec<u32, 4> vector) {
  constexpr u32 kLeast = 0x3780;   // 2^-16, where f16 still has bf16's precision.
  constexpr u32 kBeyond = 0x4780;  // 2^16
  constexpr u32 kNans = 0x7E007E00;
  u32 largest = 0;
#pragma unroll
  for (const u32 pair : vector.values)
    largest = max(largest, max(pair & 0x7FFF, pair >> 16 & 0x7FFF));
  const bool fits = largest == 0 || (largest >= kLeast && largest < kBeyond);
#pragma unroll
  for (u32& pair : vector.values) {
    const float2 wide = unpack<bf16>(pair);
    pair = fits ? pack<f16>(wide.x, wide.y) : kNans;
  }
  return vector;
}

/// Where one row of a tile comes from. A row that is not valid is never read, and becomes zeros.
template <typename T>
struct SourceRow {
  const T* data;
  bool valid;
};

/// Evenly spaced rows, of which those in [begin, end) are valid.
template <typename T>
struct StridedRows {
  const T* data;
  i64 stride;
  int begin, end;

  SourceRow<T> operator()(int first, int more) const {
    const T* row = data + first * stride;
    return {row + more * stride, more >= begin - first && more < end - first};
  }
};

/// Brings tiles from global memory while the block computes; eight threads share a row.
///
/// From Ampere on, `start` issues cp.async and `finish` is empty. On Turing, and for rows that are
/// Stored as codes, `start` loads into registers and `finish` stores them as T, so one tile can be
/// under way at a time.
/// Either way, the tile is there after `finish`, `wait_for_copies` and a barrier.
template <typename T, typename Tile, int kThreads, typename Stored = T>
class TileLoader {
 public:
  static constexpr bool kIsAsync = kArch >= 80 && kSame<Stored, T>;

  /// `source(first, more)` gives the SourceRow of row first + more, where `first` is the same for
  /// all of a thread's rows and `more` for all threads. Columns from `columns` on become zeros.
  /// Rows of codes lie among all `codes`, which have these `scales`.
  void start(Tile tile, int columns, auto source, const void* codes = nullptr,
             const void* scales = nullptr) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!has_row(pass)) continue;
      const SourceRow<Stored> from = source(row(0), pass * kRowsPerPass);
      // Hidden from the compiler, which would keep each step's offset in two registers.
      const Stored* first = from.data + static_cast<u32>(column(0));
      asm("" : "+l"(first));
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (!has_column(step)) continue;
        const bool valid =
            from.valid && ((step + 1) * kColumnsPerStep <= columns || column(step) < columns);
        const Stored* address = first + step * kColumnsPerStep;
        if constexpr (kIsAsync) {
          copy_async(target(tile, pass, step), address, valid);
        } else if constexpr (kSame<Stored, T>) {
          staged_[pass][step] = valid ? *reinterpret_cast<const Piece*>(address) : Piece{};
        } else {
          const u64 at = address - static_cast<const Stored*>(codes);
          Piece run[1] = {};
          if (valid) Piece::load(codes, scales, at, run);
          staged_[pass][step] = run[0];
        }
      }
    }
  }

  void finish(Tile tile) {
    if constexpr (!kIsAsync) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          Vec<u32, 4> vector = staged_[pass][step].template pairs<T>();
          if constexpr (kSame<T, bf16> && kArch < 80) vector = narrowed_to_f16(vector);
          if (has_row(pass) && has_column(step)) store_shared(target(tile, pass, step), vector);
        }
      }
    }
  }

 private:
  using Piece = CachePiece<T, Stored>;
  static constexpr u32 kLanes = 8;
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kColumns = Tile::kBytesAcross / sizeof(T);
  static constexpr int kRowsPerPass = kThreads / kLanes;
  static constexpr int kColumnsPerStep = kLanes * kWidth;
  static constexpr int kPasses = ceil_div(Tile::kRows, kRowsPerPass);
  static constexpr int kSteps = ceil_div(kColumns, kColumnsPerStep);

  static int row(int pass) { return threadIdx.x / kLanes + pass * kRowsPerPass; }
  static int column(int step) { return threadIdx.x % kLanes * kWidth + step * kColumnsPerStep; }
  static u32 target(Tile tile, int pass, int step) {
    // In both layouts, whole passes and steps only add a constant.
    const u32 further = Tile{0}.at(pass * kRowsPerPass, step * kColumnsPerStep * sizeof(T));
    return tile.at(row(0), column(0) * sizeof(T)) + further;
  }
  static bool has_row(int pass) {
    return (pass + 1) * kRowsPerPass <= Tile::kRows || row(pass) < Tile::kRows;
  }
  static bool has_column(int step) {
    return (step + 1) * kColumnsPerStep <= kColumns || column(step) < kColumns;
  }

  Piece staged_[kPasses][kSteps];
};

}  // namespace wick::cuda
