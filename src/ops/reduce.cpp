#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/arguments.h"

namespace wick {
namespace {

/// A bool tensor seen as the zeros and ones that it stores.
Tensor as_bytes(const Tensor& x) {
  TensorImpl bytes = TensorImpl::of(x);
  bytes.dtype = DType::u8;
  return TensorImpl::make(std::move(bytes));
}

Tensor reduce(std::string_view name, ReduceOp op, const Tensor& x, int dim, bool keepdim) {
  const Argument input(name, "x", x);
  if (op == ReduceOp::mean) input.floating();
  const int d = wrap_dim_of(name, x, dim);
  Shape shape = x.shape();
  if (x.dim() > 0) {
    if (shape[d] == 0 && (op == ReduceOp::max || op == ReduceOp::argmax)) {
      input.reject(fmt::format("have elements along dimension {}", d), fmt::format("is {}", shape));
    }
    shape[d] = 1;
    if (!keepdim) shape.erase(d);
  }
  const bool counts =
      op == ReduceOp::argmax || (op == ReduceOp::sum && !is_floating_point(x.dtype()));
  Tensor out = Tensor::empty(shape, counts ? DType::i64 : x.dtype(), x.device());
  if (out.numel() == 0) return out;
  const Tensor folded = fold_around(counts && x.dtype() == DType::boolean ? as_bytes(x) : x, d);
  Backend::of(x).reduce(op, folded, out.reshape({folded.size(0), folded.size(2)}));
  return out;
}

}  // namespace

Tensor sum(const Tensor& x, int dim, bool keepdim) {
  return reduce("sum", ReduceOp::sum, x, dim, keepdim);
}

Tensor mean(const Tensor& x, int dim, bool keepdim) {
  return reduce("mean", ReduceOp::mean, x, dim, keepdim);
}

Tensor amax(const Tensor& x, int dim, bool keepdim) {
  return reduce("amax", ReduceOp::max, x, dim, keepdim);
}

Tensor argmax(const Tensor& x, int dim, bool keepdim) {
  return reduce("argmax", ReduceOp::argmax, x, dim, keepdim);
}

}  // namespace wick
