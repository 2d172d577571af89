#pragma once

#include "backends/cuda/kernels/types.cuh"

namespace wick::cuda {

/// Numbers the tiles of packed sequences: each sequence gets consecutive slots, one for each of its
/// tiles and at most one more. That wastes little, and needs no prefix sum.
struct Slots {
  const int* offsets;
  int sequences, rows, rows_per_tile;

  int first(int sequence) const {
    return clamp(offsets[sequence], 0, rows) / rows_per_tile + sequence;
  }
  int count(int sequence) const { return max(first(sequence + 1) - first(sequence), 1); }

  int sequence_with(int slot) const {
    int low = 0;
    for (int high = sequences; high - low > 1;) {
      const int middle = (low + high) / 2;
      // first(middle) <= slot, without the division that each step would wait for.
      if (clamp(offsets[middle], 0, rows) < i64{slot - middle + 1} * rows_per_tile) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

}  // namespace wick::cuda
