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
  const TensorImpl& impl = TensorImpl::of(matrix);
  return as_strided(matrix, {1, impl.shape[0], impl.shape[1]},
                    {impl.shape[0] * impl.strides[0], impl.strides[0], impl.strides[1]});
}

/// Two stacks of equally many matrices.
Tensor multiply_stacks(const Tensor& a, const Tensor& b) {
  Tensor out = Tensor::empty({a.shape()[0], a.shape()[1], b.shape()[2]}, a.dtype(), a.device());
  Backend::of(out).matmul({a, b, out});
  return out;
}

Tensor multiply(const Tensor& a, const Tensor& b, const Shape& batch) {
  if (batch.rank() == 0) return multiply_stacks(stack_of_one(a), stack_of_one(b));
  if (batch_of(b).numel() > 1) return multiply_stacks(stack_of(a, batch), stack_of(b, batch));
  // One tall product reads b once, where a batch would read it for every matrix of a.
  return multiply_stacks(a.reshape({1, -1, a.size(-1)}), b.reshape({1, -1, b.size(-1)}));
}

/// Library kernels want one dense dimension, which the gradient of a sum, for one, has not.
Tensor with_a_dense_side(const Tensor& x) {
  const std::int64_t* strides = x.strides().end() - 2;
  const bool is_dense = std::min(strides[0], strides[1]) == 1;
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
  if (a.numel() == 0 || b.numel() == 0) return step.result(zeros(shape, a.dtype(), a.device()));
  return step.result(refolded(multiply(with_a_dense_side(a), with_a_dense_side(b), batch), shape));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  Arguments check("matmul");
  check("a", a).real().min_rank(1);
  check("b", b).dtype(a.dtype()).min_rank(1);
  if (a.size(-1) != b.size(b.dim() == 1 ? 0 : -2)) {
    fail("matmul: cannot multiply {} by {}", a.shape(), b.shape());
  }
  if (a.dim() > 1 && b.dim() > 1) return product_of(a, b);
  Tensor out = product_of(a.dim() == 1 ? a.unsqueeze(0) : a, b.dim() == 1 ? b.unsqueeze(1) : b);
  if (a.dim() == 1) out = out.squeeze(-2);
  return b.dim() == 1 ? out.squeeze(-1) : out;
}

}  // namespace wick
