#include <algorithm>
#include <bitset>

#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"

namespace wick {
namespace {

/// A view that keeps all elements, in their order.
Tensor reshaped(std::string_view op, const Tensor& x, const Shape& sizes, const Shape& steps) {
  Recording step(op, x);
  step.on(x, [shape = x.shape()](const Tensor& g) { return g.reshape(shape); });
  return step.view_result(x, as_strided(x, sizes, steps));
}

}  // namespace

Tensor Tensor::view(const Shape& shape) const {
  const Shape sizes = infer_shape("view", this->shape(), shape);
  const std::optional<Shape> steps = view_strides(*this, sizes);
  if (!steps) {
    fail("view: {} with strides {} cannot be seen as {}; use reshape", this->shape(), strides(),
         sizes);
  }
  return reshaped("view", *this, sizes, *steps);
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (shape == this->shape()) return reshaped("reshape", *this, shape, strides());
  const Shape sizes = infer_shape("reshape", this->shape(), shape);
  return (view_strides(*this, sizes) ? *this : contiguous()).view(sizes);
}

Tensor Tensor::flatten(int first, int last) const {
  if (dim() == 0) return view({1});
  const int from = wrap_dim("flatten", first, dim());
  const int to = wrap_dim("flatten", last, dim());
  if (from > to) fail("flatten: dimension {} comes after {}", from, to);
  if (from == to) return *this;
  Shape sizes = shape();
  for (int d = to; d > from; --d) {
    sizes[d - 1] *= sizes[d];
    sizes.erase(d);
  }
  return reshape(sizes);
}

Tensor Tensor::permute(const Shape& dims) const {
  Shape sizes;
  Shape steps;
  std::bitset<Shape::kMaxRank> seen;
  for (const std::int64_t given : dims) {
    const int d = wrap_dim("permute", given, dim());
    seen.set(d);
    sizes.push_back(shape()[d]);
    steps.push_back(strides()[d]);
  }
  if (dims.rank() != dim() || static_cast<int>(seen.count()) != dim()) {
    fail("permute: {} does not name each dimension of {} once", dims, shape());
  }
  Recording step("permute", *this);
  step.on(*this, [dims](const Tensor& g) {
    Shape inverse = dims;
    for (int d = 0; d < g.dim(); ++d) inverse[wrap_dim("permute", dims[d], g.dim())] = d;
    return g.permute(inverse);
  });
  return step.view_result(*this, as_strided(*this, sizes, steps));
}

Tensor Tensor::transpose(int dim0, int dim1) const {
  const int a = wrap_dim("transpose", dim0, std::max(dim(), 1));
  const int b = wrap_dim("transpose", dim1, std::max(dim(), 1));
  Shape sizes = shape();
  Shape steps = strides();
  std::swap(sizes[a], sizes[b]);
  std::swap(steps[a], steps[b]);
  Recording step("transpose", *this);
  step.on(*this, [a, b](const Tensor& g) { return g.transpose(a, b); });
  return step.view_result(*this, as_strided(*this, sizes, steps));
}

Tensor Tensor::narrow(int dim, std::int64_t start, std::int64_t length) const {
  const int d = wrap_dim("narrow", dim, this->dim());
  const std::int64_t first = start < 0 ? start + shape()[d] : start;
  if (first < 0 || length < 0 || length > shape()[d] - first) {
    fail("narrow: {} elements from {} do not fit dimension {} of {}", length, start, d, shape());
  }
  return slice(d, first, first + length);
}

Tensor Tensor::slice(int dim, std::int64_t start, std::int64_t end, std::int64_t step) const {
  const int d = wrap_dim("slice", dim, this->dim());
  if (step <= 0) fail("slice: the step must be positive, but is {}", step);
  const std::int64_t extent = shape()[d];
  const auto bound = [&](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + extent : index, 0, extent);
  };
  const std::int64_t first = bound(start);
  Shape sizes = shape();
  Shape steps = strides();
  sizes[d] = bound(end) > first ? (bound(end) - first - 1) / step + 1 : 0;
  if (sizes[d] > 1) steps[d] *= step;
  Recording entry("slice", *this);
  entry.into(*this, [=](const Tensor& g, const Tensor& total) {
    total.slice(d, start, end, step).add_(g);
  });
  return entry.view_result(*this, as_strided(*this, sizes, steps, first * strides()[d]));
}

Tensor Tensor::select(int dim, std::int64_t index) const {
  const int d = wrap_dim("select", dim, this->dim());
  if (index < -shape()[d] || index >= shape()[d]) {
    fail("select: index {} is out of range for dimension {} of {}", index, d, shape());
  }
  return narrow(d, index, 1).squeeze(d);
}

Tensor Tensor::squeeze(int dim) const {
  const int d = wrap_dim("squeeze", dim, std::max(this->dim(), 1));
  Shape sizes = shape();
  Shape steps = strides();
  if (this->dim() > 0 && sizes[d] == 1) {
    sizes.erase(d);
    steps.erase(d);
  }
  return reshaped("squeeze", *this, sizes, steps);
}

Tensor Tensor::squeeze() const {
  Shape sizes;
  Shape steps;
  for (int d = 0; d < dim(); ++d) {
    if (shape()[d] == 1) continue;
    sizes.push_back(shape()[d]);
    steps.push_back(strides()[d]);
  }
  return reshaped("squeeze", *this, sizes, steps);
}

Tensor Tensor::unsqueeze(int dim) const {
  const int d = wrap_dim("unsqueeze", dim, this->dim() + 1);
  Shape sizes = shape();
  Shape steps = strides();
  steps.insert(d, d < sizes.rank() ? sizes[d] * steps[d] : 1);
  sizes.insert(d, 1);
  return reshaped("unsqueeze", *this, sizes, steps);
}

Tensor Tensor::expand(const Shape& shape) const {
  const Shape& from = this->shape();
  const int added = shape.rank() - from.rank();
  if (added < 0) fail("expand: cannot expand {} to {}", from, shape);
  Shape sizes = shape;
  for (int d = 0; d < shape.rank(); ++d) {
    const bool kept = d >= added && (shape[d] == -1 || shape[d] == from[d - added]);
    const bool repeated = shape[d] >= 0 && (d < added || from[d - added] == 1);
    if (!kept && !repeated) fail("expand: cannot expand {} to {}", from, shape);
    if (kept) sizes[d] = from[d - added];
  }
  Recording step("expand", *this);
  step.pass_to(*this);
  return step.view_result(*this, as_strided(*this, sizes, broadcast_strides(*this, sizes)));
}

Tensor Tensor::diagonal(std::int64_t offset, int dim1, int dim2) const {
  const int down = wrap_dim("diagonal", dim1, dim());
  const int across = wrap_dim("diagonal", dim2, dim());
  if (down == across) fail("diagonal: the two dimensions must differ, but both are {}", down);
  const std::int64_t row = -std::clamp<std::int64_t>(offset, -size(down), 0);
  const std::int64_t column = std::clamp<std::int64_t>(offset, 0, size(across));
  Shape sizes = shape();
  Shape steps = strides();
  for (const int d : {std::max(down, across), std::min(down, across)}) {
    sizes.erase(d);
    steps.erase(d);
  }
  sizes.push_back(std::min(size(down) - row, size(across) - column));
  steps.push_back(stride(down) + stride(across));
  Recording step("diagonal", *this);
  step.into(*this, [=](const Tensor& g, const Tensor& total) {
    total.diagonal(offset, down, across).add_(g);
  });
  return step.view_result(
      *this, as_strided(*this, sizes, steps, row * stride(down) + column * stride(across)));
}

}  // namespace wick
