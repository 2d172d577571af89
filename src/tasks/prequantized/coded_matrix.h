#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tasks/prequantized/coding.h"
#include "wick/stored_tensor.h"

namespace wick::prequantized {

/// A quantized matrix, or a stack of them, in the terms that all checkpoints' layouts come down to.
/// Whoever makes one has checked that its parts fit its shape.
struct CodedMatrix {
  /// The same values, in the block format that holds them, or in f32 if none does.
  StoredTensor joined() const;
  std::int64_t matrices() const { return shape.rank() == 3 ? shape[0] : 1; }

  Coding coding;
  /// [rows, columns] or [matrices, rows, columns].
  Shape shape;
  /// Packed row by row, in any dtype. Integers are unsigned. A row may end in padding.
  StoredTensor codes;
  /// For each tile: a float, or else a byte, which is an e4m3 in NVFP4 and otherwise an exponent.
  StoredTensor scales;
  /// For each tile, as the coding's offset asks: its zero point, or its bias.
  std::optional<StoredTensor> offsets = {};
  /// A further factor for each matrix, in NVFP4.
  std::optional<StoredTensor> global_scales = {};
  /// With act-order: the columns, sorted by the tile that they belong to.
  std::vector<std::int32_t> column_order = {};
};

}  // namespace wick::prequantized
