#pragma once

#include <span>

#include "backends/cpu/elements.h"
#include "backends/cpu/function_ref.h"
#include "core/arithmetic.h"

// One thread's block of a matrix product, c = a b, around the `multiply` kernel.
//
// That kernel broadcasts single elements of `a`, so packing `a` is only widening its rows to f32,
// in the order they are stored. This is why weights take the place of `a`. `b` is read as vectors,
// from panels: strips as wide as the kernel's tile, stored row by row.
namespace wick::cpu {

/// A matrix of any float dtype and strides.
struct Matrix {
  /// Row 0.
  Elements elements;
  Index stride = 0;
  Index rows = 0;
  Index columns = 0;

  Matrix block(Index row, Index row_count, Index column, Index column_count) const {
    return {elements + (row * stride + column * elements.step), stride, row_count, column_count};
  }
  Matrix row_range(Index row, Index count) const { return block(row, count, 0, columns); }
  Matrix transposed() const {
    Matrix result{elements, elements.step, columns, rows};
    result.elements.step = stride;
    return result;
  }
  /// For a matrix with dense rows.
  StoredRows stored_rows() const { return {elements.data, elements.dtype, stride}; }
};

/// Copies a matrix to f32 rows.
void pack(const Matrix& matrix, Rows<float> out);

/// A stride for rows of `columns` floats that spreads them over all sets of a cache.
constexpr Index odd_cache_lines(Index columns) {
  constexpr Index kLine = kCacheLine / sizeof(float);
  return (ceil_div(columns, kLine) | 1) * kLine;
}

/// Up to this many rows, a product is fastest as dot products that stream the other operand.
Index max_dot_rows();

/// How a product is cut into blocks, which do not depend on each other.
struct Blocking {
  /// For `count` products of this shape, so that blocks fit the caches and occupy all threads.
  Blocking(Index count, Index total_rows, Index total_columns);

  Index rows;
  /// A whole number of panels.
  Index columns;
};

class BlockProduct {
 public:
  /// The most rows of `b` that are asked for at once.
  static constexpr Index kDepth = 512;

  /// Gives `depth` rows of the panel that starts at `column`, padded to whole vectors.
  using Panels = FunctionRef<Rows<const float>(Index row, Index depth, Index column, Index width)>;

  /// The rows of `a` are those of its parts, stacked. `next_a` is prefetched for the next block.
  BlockProduct(std::span<const Matrix> a, Panels b, Index columns, std::span<const Matrix> next_a);

  /// The columns of the result that belong to the panel that starts at `column`.
  Rows<float> panel(Index column) const { return {result_.data() + column * rows_, panel_width_}; }

 private:
  Index rows_ = 0;
  Index panel_width_;
  Scratch result_;
};

}  // namespace wick::cpu
