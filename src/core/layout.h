#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "wick/tensor.h"

// Arithmetic on shapes and strides. `op` names the caller in errors.
namespace wick {

Shape contiguous_strides(const Shape& shape);

/// `dim` within [0, rank), where a negative one counts from the end.
int wrap_dim(std::string_view op, std::int64_t dim, int rank);

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// The strides that show x in a shape that it broadcasts to.
Shape broadcast_strides(const Tensor& x, const Shape& shape);

/// `shape` with its -1, if it has one, replaced so that it holds as many elements as `from`.
Shape infer_shape(std::string_view op, const Shape& from, Shape shape);

/// The strides that show x's elements as `shape`, if any do.
std::optional<Shape> view_strides(const Tensor& x, const Shape& shape);

/// How many elements' memory x reaches over, from its first to its last.
std::int64_t extent_of(const Tensor& x);

/// Whether a stride of 0 makes x show an element several times.
bool is_expanded(const Tensor& x);

/// Whether the ranges of memory that two tensors reach have a byte in common.
bool may_overlap(const Tensor& a, const Tensor& b);

/// `table` seen in `shape`, with each element standing for the first of its line along `dim`.
Tensor line_starts(const Tensor& table, int dim, const Shape& shape);

/// Tensors of one shape as a loop nest, with dimensions merged wherever all of them allow it.
/// There is always at least one dimension.
struct LoopNest {
  static constexpr int kMaxOperands = 4;

  LoopNest(std::initializer_list<const Tensor*> operands);

  Shape shape;
  std::array<Shape, kMaxOperands> strides;
};

/// A tensor that has just been made, and has no other handle, in another shape. It spares a view.
Tensor refolded(Tensor&& fresh, const Shape& shape);

}  // namespace wick
