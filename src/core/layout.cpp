#include "core/layout.h"

#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick {

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (int d = shape.rank() - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
  }
  return strides;
}

int wrap_dim(std::string_view op, std::int64_t dim, int rank) {
  if (dim < -rank || dim >= rank) {
    fail("{}: dimension {} is out of range for {} dimensions", op, dim, rank);
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int d = 0; d < shorter.rank(); ++d) {
    std::int64_t& size = result[result.rank() - shorter.rank() + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] != 1 && shorter[d] != size) fail("{}: cannot broadcast {} with {}", op, a, b);
  }
  return result;
}

Shape broadcast_strides(const Tensor& x, const Shape& shape) {
  const TensorImpl& self = TensorImpl::of(x);
  Shape strides = shape;
  for (int d = 0, own = self.shape.rank() - shape.rank(); d < shape.rank(); ++d, ++own) {
    strides[d] = own >= 0 && self.shape[own] == shape[d] ? self.strides[own] : 0;
  }
  return strides;
}

Shape infer_shape(std::string_view op, const Shape& from, Shape shape) {
  const Shape asked = shape;
  if (const auto* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    const auto d = static_cast<int>(unknown - shape.begin());
    shape[d] = 1;
    if (std::ranges::min(shape) <= 0) fail("{}: cannot infer the -1 in {}", op, asked);
    shape[d] = from.numel() / shape.numel();
  }
  if (shape.numel() != from.numel()) fail("{}: cannot arrange {} as {}", op, from, asked);
  return shape;
}

std::optional<Shape> view_strides(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return contiguous_strides(shape);
  // Each evenly strided run of x has to be covered by whole dimensions of the new shape.
  const LoopNest runs{&x};
  Shape strides = shape;
  int run = runs.shape.rank() - 1;
  std::int64_t covered = 1;
  for (int d = shape.rank() - 1; d >= 0; --d) {
    if (covered == runs.shape[run] && run > 0) {
      --run;
      covered = 1;
    }
    strides[d] = covered * runs.strides[0][run];
    covered *= shape[d];
    if (runs.shape[run] % covered != 0) return std::nullopt;
  }
  return strides;
}

std::int64_t extent_of(const Tensor& x) {
  const TensorImpl& self = TensorImpl::of(x);
  if (self.shape.numel() == 0) return 0;
  std::int64_t last = 0;
  for (int d = 0; d < self.shape.rank(); ++d) last += (self.shape[d] - 1) * self.strides[d];
  return last + 1;
}

bool is_expanded(const Tensor& x) {
  const TensorImpl& self = TensorImpl::of(x);
  for (int d = 0; d < self.shape.rank(); ++d) {
    if (self.strides[d] == 0 && self.shape[d] > 1) return self.shape.numel() > 0;
  }
  return false;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data()); };
  const auto end = [&](const Tensor& x) {
    return begin(x) + static_cast<std::uintptr_t>(extent_of(x) * size_of(x.dtype()));
  };
  return a.numel() > 0 && b.numel() > 0 && begin(a) < end(b) && begin(b) < end(a);
}

Tensor line_starts(const Tensor& table, int dim, const Shape& shape) {
  Shape strides = table.strides();
  strides[dim] = 0;
  return as_strided(table, shape, strides);
}

LoopNest::LoopNest(std::initializer_list<const Tensor*> operands) {
  const auto* tensors = operands.begin();
  const int count = static_cast<int>(operands.size());
  const Shape& sizes = tensors[0]->shape();
  for (int d = 0; d < sizes.rank(); ++d) {
    if (sizes[d] == 1) continue;
    const int last = shape.rank() - 1;
    bool merges = last >= 0;
    for (int i = 0; i < count && merges; ++i) {
      merges = strides[i][last] == tensors[i]->strides()[d] * sizes[d];
    }
    if (merges) {
      shape[last] *= sizes[d];
      for (int i = 0; i < count; ++i) strides[i][last] = tensors[i]->strides()[d];
    } else {
      shape.push_back(sizes[d]);
      for (int i = 0; i < count; ++i) strides[i].push_back(tensors[i]->strides()[d]);
    }
  }
  if (shape.rank() == 0) {
    shape.push_back(1);
    for (int i = 0; i < count; ++i) strides[i].push_back(1);
  }
}

Tensor refolded(Tensor&& fresh, const Shape& shape) {
  TensorImpl& impl = TensorImpl::edit(fresh);
  impl.shape = shape;
  impl.strides = contiguous_strides(shape);
  return std::move(fresh);
}

}  // namespace wick
