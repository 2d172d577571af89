#include "ops/norm.h"

#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "ops/composed.h"

namespace wick {

Norm checked_norm(Arguments& check, const Tensor& x, const Norm& norm) {
  const Shape width = {x.size(-1)};
  check("the norm's weight", norm.weight).parameter_for(x.dtype()).shape(width, "[width]");
  if (norm.bias.defined()) {
    check("the norm's bias", norm.bias).parameter_for(x.dtype()).shape(width, "[width]");
  }
  if (!std::isfinite(norm.eps) || norm.eps < 0) {
    fail("{}: eps must be finite and 0 or more, but is {}", check.op(), norm.eps);
  }
  return {contiguous_as(norm.weight, x.dtype()), contiguous_as(norm.bias, x.dtype()), norm.eps,
          norm.centered};
}

Tensor normalize(const Tensor& x, const Norm& norm) {
  Arguments check(norm.centered ? "layer_norm" : "rms_norm");
  check("x", x).floating().min_rank(1);
  const Norm ready = checked_norm(check, x, norm);
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.numel() > 0) Backend::of(x).norm(as_rows(x), ready, as_rows(out));
  return out;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps) {
  return normalize(x, {.weight = weight, .eps = eps});
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float eps) {
  return normalize(x, {.weight = weight, .bias = bias, .eps = eps, .centered = true});
}

Tensor composed::normalize(const Tensor& x, const Norm& norm) {
  Tensor y = x.to(DType::f32);
  if (norm.centered) y = y - mean(y, -1, true);
  y = y * rsqrt(mean(y * y, -1, true) + norm.eps) * norm.weight;
  return (norm.bias.defined() ? y + norm.bias : y).to(x.dtype());
}

}  // namespace wick
