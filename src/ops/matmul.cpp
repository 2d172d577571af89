#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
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

/// What `reshape` would give, without its checks, which cost as much as a small product.
Tensor stack_of_one(const Tensor& matrix) {
  const Shape shape{1, matrix.shape()[0], matrix.shape()[1]};
  return as_strided(matrix, shape, *view_strides(matrix, shape));
}

void multiply(const Tensor& a, const Tensor& b, const Shape& batch, const Tensor& out) {
  const std::int64_t k = a.size(-1);
  const std::int64_t n = b.size(-1);
  Backend& backend = Backend::of(out);
  if (k == 0) {
    backend.fill(0, 0, out);
  } else if (out.dim() == 2) {
    backend.matmul(stack_of_one(a), stack_of_one(b), stack_of_one(out));
  } else if (batch_of(b).numel() == 1) {
    // One tall product reads b once, where a batch would read it for every matrix of a.
    backend.matmul(a.reshape({1, -1, k}), b.reshape({1, k, n}), out.view({1, -1, n}));
  } else {
    backend.matmul(stack_of(a, batch), stack_of(b, batch), out.view({-1, a.size(-2), n}));
  }
}

/// Library kernels want one dense dimension, which the gradient of a sum, for one, has not.
Tensor with_a_dense_side(const Tensor& x) {
  const bool is_dense =
      (x.stride(-1) == 1 && x.stride(-2) > 0) || (x.stride(-2) == 1 && x.stride(-1) > 0);
  return is_dense ? x : x.contiguous();
}

/// For two stacks of matrices.
Tensor product_of(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes("matmul", batch_of(a), batch_of(b));
  Shape shape = batch;
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  Recording step("matmul", a, b);
  if (step) {
    step.on(a, [b = Saved(b)](const Tensor& g) { return matmul(g, (*b).transpose(-2, -1)); });
    step.on(b, [a = Saved(a), is_shared = b.dim() == 2](const Tensor& g) {
      // One deep product does the sum over the batch too.
      if (is_shared) return matmul((*a).flatten(0, -2).transpose(0, 1), g.flatten(0, -2));
      return matmul((*a).transpose(-2, -1), g);
    });
  }
  Tensor out = Tensor::empty(shape, a.dtype(), a.device());
  if (out.numel() > 0) multiply(with_a_dense_side(a), with_a_dense_side(b), batch, out);
  return step.result(std::move(out));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  Arguments check("matmul");
  check("a", a).real().min_rank(1);
  check("b", b).dtype(a.dtype()).min_rank(1);
  const Tensor left = a.dim() == 1 ? a.unsqueeze(0) : a;
  const Tensor right = b.dim() == 1 ? b.unsqueeze(1) : b;
  if (left.size(-1) != right.size(-2)) {
    fail("matmul: cannot multiply {} by {}", a.shape(), b.shape());
  }
  Tensor out = product_of(left, right);
  if (a.dim() == 1) out = out.squeeze(-2);
  return b.dim() == 1 ? out.squeeze(-1) : out;
}

}  // namespace wick
