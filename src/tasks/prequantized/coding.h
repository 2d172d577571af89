#pragma once

#include <cstdint>
#include <optional>

#include "wick/dtype.h"
#include "wick/shape.h"

namespace wick::prequantized {

/// How a checkpoint has quantized a matrix: each weight is a code times the scale of its tile.
struct Coding {
  enum class Code : std::uint8_t { integer, e4m3, e2m1 };
  /// What shifts the integers: half their range, a stored integer, or a float that is added.
  enum class Offset : std::uint8_t { none, zero_point, bias };
  /// The size of a tile that spans its matrix.
  static constexpr std::int64_t kWhole = 0;
  static constexpr std::int64_t kNvfp4Group = 16, kMxGroup = 32;

  static constexpr Coding integers(int bits, std::int64_t group, Offset offset) {
    return {Code::integer, bits, 1, group, offset};
  }
  static constexpr Coding fp8(std::int64_t rows, std::int64_t columns, bool has_fp8_inputs) {
    return {Code::e4m3, 8, rows, columns, Offset::none, has_fp8_inputs};
  }
  static constexpr Coding nvfp4() { return {Code::e2m1, 4, 1, kNvfp4Group}; }
  static constexpr Coding mxfp4() { return {Code::e2m1, 4, 1, kMxGroup}; }
  static constexpr Coding mxfp8() { return fp8(1, kMxGroup, false); }

  bool operator==(const Coding&) const = default;

  /// Of the scales of a matrix, or of a stack of them.
  Shape tiles_of(Shape weights) const;
  /// The block format that holds rows of this length without loss, if any does.
  std::optional<DType> dtype_for(std::int64_t columns) const;

  Code code;
  int bits;
  /// The last tiles of a matrix may be smaller.
  std::int64_t tile_rows, tile_columns;
  Offset offset = Offset::none;
  /// Whether the model was made to have its activations rounded to FP8 as well.
  bool has_fp8_inputs = false;
};

/// `dtype`, or else the same format in smaller blocks, whichever first divides `length`.
std::optional<DType> with_blocks_dividing(DType dtype, std::int64_t length);

}  // namespace wick::prequantized
