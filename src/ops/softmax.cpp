#include "core/backend.h"
#include "ops/arguments.h"
#include "ops/composed.h"

namespace wick {
namespace {

Tensor softmax_of_rows(const Tensor& x, bool log) {
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.numel() == 0) return out;
  const Shape rows = {-1, x.dim() == 0 ? 1 : x.size(-1)};
  Backend::of(x).softmax(x.contiguous().view(rows), log, out.view(rows));
  return out;
}

Tensor softmax_along(std::string_view name, const Tensor& x, int dim, bool log) {
  Argument(name, "x", x).floating();
  const int d = wrap_dim_of(name, x, dim);
  if (d >= x.dim() - 1) return softmax_of_rows(x, log);
  return softmax_of_rows(x.transpose(d, -1), log).transpose(d, -1).contiguous();
}

/// x in f32, less its maximum, so that exp cannot overflow.
Tensor shifted(const Tensor& x, int dim) {
  const Tensor wide = x.to(DType::f32);
  return wide.numel() == 0 ? wide : wide - amax(wide, dim, true);
}

}  // namespace

Tensor softmax(const Tensor& x, int dim) { return softmax_along("softmax", x, dim, false); }
Tensor log_softmax(const Tensor& x, int dim) { return softmax_along("log_softmax", x, dim, true); }

Tensor composed::softmax(const Tensor& x, int dim) {
  const Tensor weights = exp(shifted(x, dim));
  return (weights / sum(weights, dim, true)).to(x.dtype());
}

Tensor composed::log_softmax(const Tensor& x, int dim) {
  const Tensor scores = shifted(x, dim);
  return (scores - log(sum(exp(scores), dim, true))).to(x.dtype());
}

}  // namespace wick
