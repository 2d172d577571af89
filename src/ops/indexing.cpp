#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/fused.h"
#include "ops/promotion.h"

namespace wick {
namespace {

/// Selects along `dim` of x, into a new tensor of the given shape and dtype.
Tensor gather(std::string_view op, const Tensor& x, int dim, const Tensor& index,
              const Shape& shape, DType dtype) {
  Tensor out = Tensor::empty(shape, dtype, x.device());
  if (out.numel() == 0) return out;
  if (x.numel() == 0)
    fail("{}: cannot select from the empty dimension {} of {}", op, dim, x.shape());
  const Tensor indices = index.contiguous().reshape({index.numel()});
  if (is_quantized(x.dtype())) {
    Backend::of(x).index_select(pack(x, x.device()), indices, out.view({1, -1, x.size(1)}));
  } else {
    const Tensor source = fold_around(x, dim);
    Backend::of(x).index_select(source, indices, out.view({source.size(0), -1, source.size(2)}));
  }
  return out;
}

/// As in PyTorch, `cat` passes over a tensor of shape [0], whatever the shape of the others.
bool is_placeholder(const Tensor& x) { return x.shape() == Shape{0}; }

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  if (tensors.empty()) fail("cat: tensors must hold a tensor, but is empty");
  Arguments check("cat");
  DType dtype = DType::boolean;
  for (const Tensor& part : tensors) {
    check("each tensor", part).min_rank(1);
    dtype = promote(dtype, part.dtype());
  }
  const auto first = std::ranges::find_if_not(tensors, is_placeholder);
  Shape pattern = (first == tensors.end() ? tensors.front() : *first).shape();
  const int d = wrap_dim("cat", dim, pattern.rank());
  pattern[d] = kAnySize;
  Shape shape = pattern;
  shape[d] = 0;
  for (const Tensor& part : tensors) {
    if (is_placeholder(part)) continue;
    check("each tensor", part).shape(pattern, "the first one's shape");
    shape[d] += part.size(d);
  }

  Tensor out = Tensor::empty(shape, dtype, tensors.front().device());
  std::int64_t start = 0;
  for (const Tensor& part : tensors) {
    if (part.numel() == 0) continue;
    Backend::of(out).copy(part, out.narrow(d, start, part.size(d)));
    start += part.size(d);
  }
  return out;
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  Arguments check("index_select");
  check("x", x);
  const Argument indices = check("index", index).dtype_in({DType::i32, DType::i64});
  if (index.dim() > 0) indices.shape({x.dim() == 0 ? 1 : kAnySize}, "[indices]");
  const int d = wrap_dim_of("index_select", x, dim);
  Shape shape = x.shape();
  if (x.dim() > 0) shape[d] = index.numel();
  return gather("index_select", x, d, index, shape, x.dtype());
}

Tensor embedding(const Tensor& table, const Tensor& ids, DType dtype) {
  Arguments check("embedding");
  check("table", table, Accepts::quantized)
      .parameter_for(DType::f32)
      .shape({kAnySize, kAnySize}, "[vocabulary, width]");
  check("ids", ids).dtype_in({DType::i32, DType::i64});
  if (!is_floating_point(dtype))
    fail("embedding: dtype must be f32, f16 or bf16, but is {}", dtype);
  Shape shape = ids.shape();
  shape.push_back(table.size(1));
  return gather("embedding", table, 0, ids, shape, dtype);
}

}  // namespace wick
