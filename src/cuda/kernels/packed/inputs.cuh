#pragma once

#include "cuda/kernels/packed/tile.cuh"

// The inputs of a packed product, normalized and put in the order in which the lanes read them.
namespace wick::cuda {

/// How many slots the tensor cores take at once.
inline constexpr int kSlotGroup = 8;

inline int row_of_slot(const InputParams& p, int slot) {
  if (slot >= p.slots) return -1;
  return p.rows ? p.rows[slot] : slot;
}

/// kNorm asks for RMSNorm. kAligned says that x and the norm's weight can be read in pieces.
template <typename Element, bool kNorm, bool kAligned>
struct Input {
  using T = Element;
  using Piece = Packed<T, kPieceLength>;

  /// The block arranges the input of one row of the result. The pieces that a quad of lanes reads
  /// together are neighbours, and such fours lie `spacing` pieces apart.
  static void arrange(const InputParams& p, int row, Piece* target, int spacing) {
    const void* x = static_cast<const T*>(p.x) + row / p.fan_out * p.x_stride;
    const auto target_of = [&](int i) -> Piece& { return target[i / 4 * spacing + i % 4]; };
    if constexpr (kNorm) {
      // The norm's weight waits in the target, so that it is fetched together with x.
      float squares = 0;
      for_each_piece({x, p.norm_weight}, p.depth, [&](int i, const Piece* loaded) {
        const Floats values = to_floats<T, kPieceLength>(loaded[0]);
#pragma unroll
        for (int j = 0; j < kPieceLength; ++j) squares += values[j] * values[j];
        target_of(i) = loaded[1];
      });
      const float scale = rsqrtf(__fdividef(block_sum(squares), p.depth) + p.eps);
      for_each_piece({x}, p.depth, [&](int i, const Piece* loaded) {
        Floats values = to_floats<T, kPieceLength>(loaded[0]);
        const Floats gain = to_floats<T, kPieceLength>(Piece(target_of(i)));
#pragma unroll
        for (int j = 0; j < kPieceLength; ++j) values[j] *= scale * gain[j];
        store_floats<T>(&target_of(i), 0, values);
      });
    } else {
      for_each_piece({x}, p.depth, [&](int i, const Piece* loaded) { target_of(i) = loaded[0]; });
    }
  }

  static void prefetch(const InputParams& p) {
    if constexpr (kNorm && kAligned) prefetch_to_l2(p.norm_weight, p.depth * sizeof(T));
  }

 private:
  /// Visits piece i of each of these rows, in the lanes' order. A thread has several loads under
  /// way at once, since the whole product waits for them.
  template <int kRows>
  static void for_each_piece(const void* const (&rows)[kRows], int depth, auto visit) {
    constexpr int kAtOnce = 2;
    const int pieces = ceil_div(depth, kTileColumns) * kTilePieces;
    const int moved = lane_index() % 4 * 8 + lane_index() / 4 - lane_index();
#pragma unroll 1
    for (int first = threadIdx.x; first < pieces; first += kAtOnce * blockDim.x) {
      Piece loaded[kAtOnce][kRows];
#pragma unroll
      for (int i = 0; i < kAtOnce * kRows; ++i) {
        const int piece = first + i / kRows * blockDim.x + moved;
        loaded[i / kRows][i % kRows] = load(rows[i % kRows], piece * kPieceLength, depth);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (const int piece = first + i * blockDim.x; piece < pieces) visit(piece, loaded[i]);
      }
    }
  }

  /// Zeros from `depth` on.
  static Piece load(const void* row, int column, int depth) {
    const T* source = static_cast<const T*>(row) + column;
    Piece piece{};
    if constexpr (kAligned) {
      if (column < depth) piece = *reinterpret_cast<const Piece*>(source);
    } else {
      Vec<T, kPieceLength> elements{};
#pragma unroll
      for (int i = 0; i < kPieceLength; ++i) {
        if (column + i < depth) elements[i] = source[i];
      }
      memcpy(&piece, &elements, sizeof(piece));
    }
    return piece;
  }
};

/// Stands for the Input of a product that has Arrange in front.
struct Arranged {};

/// A block takes a slot. A group of kGroup slots is interleaved, so that a warp reads them in one
/// go. Empty slots are left as they are: a column of a product never touches another.
template <typename Source, int kGroup>
struct Arrange {
  using Params = InputParams;

  static void run(const Params& p) {
    release_next_kernel();
    Source::prefetch(p);
    wait_for_inputs();
    const int row = row_of_slot(p, blockIdx.x);
    if (row < 0) return;
    const i64 group_pieces = i64{ceil_div(p.depth, kTileColumns)} * kTilePieces * kGroup;
    auto* group =
        static_cast<typename Source::Piece*>(p.arranged) + blockIdx.x / kGroup * group_pieces;
    Source::arrange(p, row, group + blockIdx.x % kGroup * 4, 4 * kGroup);
  }
};

}  // namespace wick::cuda
