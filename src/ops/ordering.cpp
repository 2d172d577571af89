#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/arguments.h"

// The ops in which the order of a line's elements matters.
namespace wick {
namespace {

/// The first k of each line along d, in order.
ValuesAndIndices first_in_order(const Tensor& x, int d, std::int64_t k, bool descending) {
  if (x.dim() == 0) return {x.clone(), zeros({}, DType::i64, x.device())};
  const Tensor lines = x.detach().transpose(d, -1);
  Shape shape = lines.shape();
  shape[x.dim() - 1] = k;
  const Tensor order = Tensor::empty(shape, DType::i64, x.device());
  if (order.numel() > 0) {
    Backend::of(x).argsort({as_rows(lines.contiguous()), descending, as_rows(order)});
  }
  const Tensor indices = order.transpose(d, -1).contiguous();
  return {gather(x, d, indices), indices};
}

std::int64_t line_size(const Tensor& x, int d) { return x.dim() == 0 ? 1 : x.size(d); }

}  // namespace

ValuesAndIndices sort(const Tensor& x, int dim, bool descending) {
  const Argument defined("sort", "x", x);
  const int d = wrap_dim_of("sort", x, dim);
  return first_in_order(x, d, line_size(x, d), descending);
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, int dim, bool largest) {
  const Argument defined("topk", "x", x);
  const int d = wrap_dim_of("topk", x, dim);
  if (k < 0 || k > line_size(x, d)) {
    fail("topk: k must be from 0 to {} for {}, but is {}", line_size(x, d), x.shape(), k);
  }
  return first_in_order(x, d, k, largest);
}

Tensor cumsum(const Tensor& x, int dim) {
  const Argument defined("cumsum", "x", x);
  const int d = wrap_dim_of("cumsum", x, dim);
  Recording step("cumsum", x);
  step.on(x, [d](const Tensor& g) { return flip(cumsum(flip(g, d), d), d); });
  const Tensor out =
      Tensor::empty(x.shape(), is_floating_point(x.dtype()) ? x.dtype() : DType::i64, x.device());
  if (out.numel() > 0)
    Backend::of(x).cumsum({fold_around(x.to(out.dtype()), d), fold_around(out, d)});
  return step.result(out);
}

}  // namespace wick
