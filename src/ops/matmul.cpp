#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"

namespace wick {
namespace {

Shape batch_of(const Tensor& matrices) {
  return Shape(std::span(matrices.shape().begin(), matrices.shape().end() - 2));
}

/// [..., rows, columns], broadcast over `batch`, as [matrices, rows, columns].
Tensor stack_of(const Tensor& matrices, Shape batch) {
  batch.push_back(matrices.size(-2));
  batch.push_back(matrices.size(-1));
  return matrices.expand(batch).reshape({-1, matrices.size(-2), matrices.size(-1)});
}

void multiply(const Tensor& a, const Tensor& b, const Shape& batch, const Tensor& out) {
  const std::int64_t k = a.size(-1);
  const std::int64_t n = b.size(-1);
  Backend& backend = Backend::of(out);
  if (k == 0) {
    backend.fill(0, 0, out);
  } else if (batch_of(b).numel() == 1) {
    // One tall product reads b once, where a batch would read it for every matrix of a.
    backend.matmul(a.reshape({1, -1, k}), b.reshape({1, k, n}), out.view({1, -1, n}));
  } else {
    backend.matmul(stack_of(a, batch), stack_of(b, batch), out.view({-1, a.size(-2), n}));
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  Arguments check("matmul");
  check("a", a).floating().min_rank(1);
  check("b", b).dtype(a.dtype()).min_rank(1);
  const Tensor left = a.dim() == 1 ? a.unsqueeze(0) : a;
  const Tensor right = b.dim() == 1 ? b.unsqueeze(1) : b;
  if (left.size(-1) != right.size(-2)) {
    fail("matmul: cannot multiply {} by {}", a.shape(), b.shape());
  }
  const Shape batch = broadcast_shapes("matmul", batch_of(left), batch_of(right));
  Shape shape = batch;
  if (a.dim() > 1) shape.push_back(a.size(-2));
  if (b.dim() > 1) shape.push_back(b.size(-1));
  Tensor out = Tensor::empty(shape, a.dtype(), a.device());
  if (out.numel() > 0) multiply(left, right, batch, out);
  return out;
}

}  // namespace wick
