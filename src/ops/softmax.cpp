#include "core/backend.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/composed.h"
#include "ops/promotion.h"

namespace wick {
namespace {

Tensor softmax_of_rows(const Tensor& x, bool log) {
  Tensor out = empty_like(x);
  if (out.numel() == 0) return out;
  const Shape rows = {-1, x.dim() == 0 ? 1 : x.size(-1)};
  if (fits_f32(x.dtype()) &&
      Backend::of(x).softmax({x.contiguous().view(rows), log, out.view(rows)})) {
    return out;
  }
  return log ? composed::log_softmax(x, -1) : composed::softmax(x, -1);
}

Tensor softmax_along(std::string_view name, const Tensor& x, int dim, bool log) {
  Argument(name, "x", x).real();
  const int d = wrap_dim_of(name, x, dim);
  Recording step(name, x);
  Tensor out = softmax_of_rows(x.transpose(d, -1), log).transpose(d, -1).contiguous();
  if (step) {
    step.on(x, [out = Saved(out), d, log](const Tensor& g) {
      const Tensor y = widened(*out);
      return log ? g - exp(y) * sum(widened(g), d, true) : y * (g - sum(g * y, d, true));
    });
  }
  return step.result(std::move(out));
}

/// x, widened and less its maximum, so that exp cannot overflow.
Tensor shifted(const Tensor& x, int dim) {
  const Tensor wide = widened(x);
  return wide.numel() == 0 ? wide : wide - amax(wide.detach(), dim, true);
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
