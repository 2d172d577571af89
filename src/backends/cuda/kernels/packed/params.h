#pragma once

#include "backends/cuda/kernels/params.h"
#include "core/blocks.h"

// The layout of quantized weights, and what the launchers pass to the kernels that read them.
//
// A matrix is cut into bands of 16 rows, and a band into tiles of 256 columns, padded with zeros.
// A warp reads a tile at a time. Lane 4g + q holds four runs of 32 weights: those of rows g and
// g + 8 from columns 64q and 64q + 32. That is how a lane holds an operand of the tensor cores,
// except for the order of the columns, which is free as long as the inputs follow it.
namespace wick::cuda {

inline constexpr int kBandRows = 16;
inline constexpr int kTileColumns = 256;
inline constexpr int kRunLength = 32;
inline constexpr int kLaneRuns = 4;

/// A tile of a block format holds, in this order:
///   the codes: for each of their bits, a vector for each lane;
///   a header for each run, with any scales and minimums of its groups;
///   for each lane, the units of its runs or its two rows. Lanes in one block share those.
/// A format with a grid has its 16 blocks as they are stored instead.
template <typename Format>
struct TileLayout {
  static constexpr int kFields =
      !Format::kHasScales ? 0
                          : kRunLength / Format::kGroup * (blocks::kHasMinimums<Format> ? 2 : 1);
  static constexpr int kHeaderBits = kFields < 2 ? 8 * kFields : 16;
  static constexpr int kUnitBits =
      blocks::bytes_of(Format::kUnit) * (Format::kMinimumUnitAt >= 0 ? 16 : 8);
  static constexpr int kLaneUnits = Format::kSize == kRunLength ? kLaneRuns : 2;
  static constexpr int kUnitLanes = Format::kSize * kLaneUnits / (kLaneRuns * kRunLength);

  static constexpr int kHeadersAt = Format::kBits * 32 * kVectorBytes;
  static constexpr int kUnitsAt = kHeadersAt + 32 * kLaneRuns * kHeaderBits / 8;
  static constexpr int kBytes = Format::kHasGrid
                                    ? kBandRows * Format::kBytes
                                    : kUnitsAt + 32 / kUnitLanes * kLaneUnits * kUnitBits / 8;
};

/// A packed matrix, or some of its bands.
struct PackedRef {
  void* tiles;
  int rows, columns;
};

/// Between a packed matrix and a contiguous one.
struct RepackParams {
  PackedRef packed;
  void* plain;
};

struct LookupParams {
  PackedRef table;
  const void* index;
  void* out;
  i64 indices;
  IndexFault* fault;
};

/// The inputs of a packed product.
struct InputParams {
  const void* x;
  i64 x_stride;
  int depth;
  TaskList tasks;
  const void* norm_weight;
  float eps;
  /// Room for all tasks' slots, in the order in which the lanes read them.
  void* arranged;
};

struct PackedLinearParams {
  /// The shared memory that each warp of PackedGemv takes, beside its TileQueue's.
  static constexpr int kGemvWarpBytes = 656;
  static constexpr int kGemvWarps = 8;

  struct Part {
    void* tiles;
    int rows;
    int first_column;
    /// Blocks are numbered through all parts. A part that is not there starts past the end.
    int first_block;
  };

  InputParams input;
  Part parts[GemvParams::kMaxParts];
  /// Whether the tasks and the weights may be read before the kernel in front has finished.
  bool reads_early;
  EpilogueParams epilogue;
};

struct Fp8InputParams {
  static constexpr float kLargest = 448;
  /// What a thread takes at a time.
  static constexpr int kColumns = 16;

  InputParams input;
  float* scales;
};

struct Fp8LinearParams {
  static constexpr int kThreads = 256;
  /// Of a block.
  static constexpr int kSlots = 128;
  static constexpr int kBands = 8;
  static constexpr int kSharedBytes =
      kSlots * kTileColumns + kBands * TileLayout<blocks::fp8_w8a8>::kBytes;

  PackedLinearParams layer;
  /// What each slot's largest value stands for.
  const float* x_scales;
};

}  // namespace wick::cuda
