#include "ops/norm.h"

#include <cmath>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/composed.h"
#include "ops/promotion.h"

namespace wick {
namespace {

/// The first group takes all rows.
void composed_norm_backward(const NormBackwardArgs& args) {
  const Norm& norm = args.norm;
  const auto centered = [&](const Tensor& x) { return norm.centered ? x - mean(x, 1, true) : x; };
  const Tensor x = centered(widened(args.x));
  const Tensor scale = rsqrt(mean(x * x, 1, true) + norm.eps);
  const Tensor normal = x * scale;
  const Tensor g = widened(args.grad_out);
  const Tensor weighted = g * norm.weight;
  args.grad_x.copy_((centered(weighted) - normal * mean(weighted * normal, 1, true)) * scale);
  args.grad_parameters.fill_(0);
  args.grad_parameters.select(0, 0).copy_(stack({sum(g * normal, 0), sum(g, 0)}));
}

struct NormRule {
  void operator()(Flow& flow) const {
    const Tensor& g = flow.gradient(0);
    const Tensor rows = as_rows((*saved_x).contiguous());
    Tensor grad_x = empty_like(g);
    const Shape groups = {ceil_div(rows.size(0), NormBackwardArgs::kGroupRows), 2, rows.size(1)};
    const Tensor parts = Tensor::empty(groups, DType::f32, g.device());
    if (const NormBackwardArgs args{.x = rows,
                                    .grad_out = as_rows(g.contiguous()),
                                    .grad_x = as_rows(grad_x),
                                    .norm = {*saved_weight, {}, eps, centered},
                                    .grad_parameters = parts};
        !Backend::of(g).norm_backward(args)) {
      composed_norm_backward(args);
    }
    if (x) flow.add(x, std::move(grad_x));
    if (!weight && !bias) return;
    const Tensor totals = sum(parts, 0);
    if (weight) flow.add(weight, totals.select(0, 0));
    if (bias) flow.add(bias, totals.select(0, 1));
  }

  Input x, weight, bias;
  Saved saved_x, saved_weight;
  float eps;
  bool centered;
};

Tensor weight_or_ones(const Tensor& x, const Tensor& weight) {
  if (weight.defined() || !x.defined() || x.dim() == 0 || !is_floating_point(x.dtype()))
    return weight;
  return ones({x.size(-1)}, x.dtype(), x.device());
}

}  // namespace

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

Tensor fast::normalize(const Tensor& x, const Norm& norm, const Tensor& residual) {
  Arguments check(norm.centered ? "layer_norm" : "rms_norm");
  check("x", x).real().min_rank(1);
  const Norm ready = checked_norm(check, x, norm);
  if (residual.defined())
    check("residual", residual).dtype(x.dtype()).shape(x.shape(), "x's shape");
  const auto in_primitives = [&] {
    if (!residual.defined()) return composed::normalize(x, ready);
    return (composed::normalize(widened(x), ready) + residual).to(x.dtype());
  };
  if (x.dtype() == DType::f64 || x.numel() == 0) return in_primitives();
  Recording step(check.op(), x, ready.weight, ready.bias, residual);
  if (step) {
    step.add(NormRule{Input(x), Input(ready.weight), Input(ready.bias), Saved(x),
                      Saved(ready.weight), norm.eps, norm.centered});
  }
  step.pass_to(residual);
  Tensor out = empty_like(x);
  const Tensor addend = residual.defined() ? as_rows(residual.contiguous()) : Tensor();
  if (!Backend::of(x).norm({as_rows(x), ready, addend, as_rows(out)})) out = in_primitives();
  return step.result(std::move(out));
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  return fast::normalize(x, {.weight = weight_or_ones(x, weight), .eps = static_cast<float>(eps)});
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  return fast::normalize(x, {.weight = weight_or_ones(x, weight),
                             .bias = bias,
                             .eps = static_cast<float>(eps),
                             .centered = true});
}

Tensor gated_norm(const Tensor& x, const Tensor& gate, const GatedNorm& norm) {
  Tensor out = empty_like(x);
  if (out.numel() == 0) return out;
  GatedNorm ready = norm;
  ready.weight = contiguous_as(norm.weight, x.dtype());
  if (x.dtype() != DType::f64 && !is_recorded(x, gate, norm.weight) &&
      Backend::of(x).gated_norm({with_dense_rows(x), with_dense_rows(gate), ready, out})) {
    return out;
  }
  const Tensor shares = norm.activation == UnaryOp::sigmoid ? sigmoid(gate) : silu(gate);
  const bool is_for_all = norm.weight.size(0) == norm.group;
  const Tensor groups = (norm.gates_first ? x * shares : x).reshape({x.size(0), -1, norm.group});
  out = rms_norm(groups, is_for_all ? norm.weight : Tensor(), norm.eps).flatten(1);
  if (!is_for_all) out = out * ready.weight;
  return norm.gates_first ? out : out * shares;
}

Tensor composed::normalize(const Tensor& x, const Norm& norm) {
  Tensor y = widened(x);
  if (norm.centered) y = y - mean(y, -1, true);
  y = y * rsqrt(mean(y * y, -1, true) + norm.eps) * norm.weight;
  return (norm.bias.defined() ? y + norm.bias : y).to(x.dtype());
}

}  // namespace wick
