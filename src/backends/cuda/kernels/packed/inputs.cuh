#pragma once

#include "backends/cuda/kernels/packed/tile.cuh"
#include "backends/cuda/kernels/tasks.cuh"

// The inputs of a packed product.
namespace wick::cuda {

/// How many slots the tensor cores take at once.
inline constexpr int kSlotGroup = 8;

inline int tiles_across(const InputParams& p) { return ceil_div(p.depth, kTileColumns); }

/// One row of x. kNorm asks for RMSNorm. kAligned says that x and the norm's weight can be read in
/// pieces.
template <typename Element, bool kHasNorm, bool kAligned>
class Input {
 public:
  using T = Element;
  using Piece = Packed<T, kPieceLength>;
  static constexpr bool kNorm = kHasNorm;

  /// Zeros from the end of the row on.
  struct Loaded {
    Piece x, gain;

    Floats before_scale() const {
      Floats values = to_floats<T, kPieceLength>(x);
      if constexpr (kNorm) {
        const Floats gains = to_floats<T, kPieceLength>(gain);
#pragma unroll
        for (int i = 0; i < kPieceLength; ++i) values[i] *= gains[i];
      }
      return values;
    }

    float squares() const {
      const Floats values = to_floats<T, kPieceLength>(x);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kPieceLength; ++i) sum += values[i] * values[i];
      return sum;
    }
  };

  Input(const InputParams& params, int slot)
      : p(params), x_(static_cast<const T*>(p.x) + slot / p.tasks.fan_out * p.x_stride) {}

  Loaded load(int piece) const {
    return {load_piece(x_, piece), kNorm ? load_piece(p.norm_weight, piece) : Piece{}};
  }

  float scale(float squares) const {
    return kNorm ? rsqrtf(__fdividef(squares, p.depth) + p.eps) : 1;
  }

  static void prefetch(const InputParams& p) {
    if constexpr (kNorm && kAligned) prefetch_to_l2(p.norm_weight, p.depth * sizeof(T));
  }

 private:
  Piece load_piece(const void* row, int number) const {
    return piece_of_row<T, kAligned>(static_cast<const T*>(row), number * kPieceLength, p.depth);
  }

  const InputParams& p;
  const T* x_;
};

/// Normalizes the inputs of PackedLinear, and puts them in the order in which its lanes read them.
///
/// A block takes a slot. A group of kGroup slots is interleaved, so that a warp reads them in one
/// go. Empty slots are left as they are: a column of a product never touches another.
/// kForBlocks says which kind of tile they will meet.
template <typename Source, int kGroup, bool kForBlocks>
struct Arrange {
  using Params = InputParams;
  using Piece = typename Source::Piece;

  static void run(const Params& p) {
    release_next_kernel();
    Source::prefetch(p);
    wait_for_inputs();
    const Task task = task_at(p.tasks, blockIdx.x / p.tasks.task_slots);
    const int own = blockIdx.x % p.tasks.task_slots;
    if (own >= task.count) return;
    const Source input(p, task.first + own);
    const int pieces = tiles_across(p) * kTilePieces;
    float squares = 0;
    if constexpr (Source::kNorm) {
#pragma unroll 2
      for (int i = threadIdx.x; i < pieces; i += blockDim.x) squares += input.load(i).squares();
      squares = block_sum(squares);
    }

    Piece* slot = static_cast<Piece*>(p.arranged) + i64{blockIdx.x / kGroup} * pieces * kGroup +
                  blockIdx.x % kGroup * 4;
#pragma unroll 2
    for (int i = threadIdx.x; i < pieces; i += blockDim.x) {
      // The pieces that a quad of lanes reads together become neighbours.
      const int piece = kForBlocks ? i - lane_index() + i % 4 * 8 + lane_index() / 4 : i;
      Floats values = input.load(piece).before_scale();
#pragma unroll
      for (int j = 0; j < kPieceLength; ++j) values[j] *= input.scale(squares);
      store_floats<typename Source::T>(slot + i / 4 * 4 * kGroup + i % 4, 0, values);
    }
  }
};

}  // namespace wick::cuda
