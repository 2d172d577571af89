#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/prequantized/coded_matrix.h"

namespace wick::prequantized {

/// A CodedMatrix that has been read. The rows of a stack are numbered through, and the columns are
/// in their sorted order.
class CodedRows {
 public:
  /// Throws for a scale that is not a number.
  explicit CodedRows(const CodedMatrix& matrix);

  /// Both fill a tensor of the matrix's shape: in a format that holds its coding, or in f32.
  void write_blocks(const Tensor& out) const;
  void write_floats(const Tensor& out) const;

 private:
  struct Row {
    std::int64_t index;
    /// A byte for each.
    std::span<const std::uint8_t> codes;
    /// Among the tiles of all the matrices.
    std::int64_t first_tile;
    float global_scale;
  };

  /// In parallel.
  template <typename Visit>
  void for_each_row(const Visit& visit) const;
  template <typename Format>
  void write_row(const Row& row, std::uint8_t* block) const;

  std::int64_t tile_at(const Row& row, std::int64_t column) const;
  float scale(std::int64_t tile) const;
  /// A weight is scale × level − minimum.
  float minimum(std::int64_t tile) const;
  int zero_point(std::int64_t tile) const;

  const CodedMatrix& matrix_;
  const Coding& coding_;
  std::int64_t rows_, columns_;
  Tensor codes_, scales_, offsets_;
  std::vector<float> global_scales_;
  /// Within `scales_`: one of the two is set.
  const float* float_scales_ = nullptr;
  const std::uint8_t* byte_scales_ = nullptr;
  const float* tile_offsets_ = nullptr;
};

}  // namespace wick::prequantized
