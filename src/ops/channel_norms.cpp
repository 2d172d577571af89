#include <cmath>

#include "core/backend.h"
#include "core/correlation.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/images.h"
#include "ops/promotion.h"

// Both norms see x as [batch, groups, channels of a group, elements], and differ in the dimensions
// that their statistics are taken over. All else is a factor and an offset for each row.
namespace wick {
namespace {

/// The wide total of each row, as [batch, groups, channels, 1].
Tensor row_totals(ReduceOp op, const Tensor& rows) {
  Shape shape = rows.shape();
  shape[3] = 1;
  const DType dtype = wide_dtype(rows.dtype());
  if (rows.numel() == 0) return zeros(shape, dtype, rows.device());
  Tensor totals = Tensor::empty(shape, dtype, rows.device());
  Backend::of(rows).reduce(
      {op, rows.contiguous().view({-1, rows.size(3), 1}), totals.view({-1, 1})});
  return totals;
}

/// A new, wide tensor.
Tensor deviations_from(const Tensor& mean, const Tensor& rows) {
  if (rows.dtype() == mean.dtype()) return rows - mean;
  Tensor wide = rows.to(mean.dtype());
  wide.sub_(mean);
  return wide;
}

struct ChannelLayout {
  /// A [channels] tensor as [groups, channels, 1], or `absent` for one that is left out.
  Tensor per_channel(const Tensor& values, double absent = 0) const {
    if (!values.defined()) return full({}, absent, dtype, device);
    return values.to(dtype).reshape({rows[1], rows[2], 1});
  }
  /// From the totals of rows.
  Tensor average(const Tensor& totals) const { return sum(totals, shared_dim, true) / count(); }
  std::int64_t count() const { return rows[shared_dim] * rows[3]; }

  Shape rows;
  /// The rows along this dimension share their statistics.
  int shared_dim;
  DType dtype;
  Device device;
};

struct ChannelNormRule {
  void operator()(Flow& flow) const {
    const Tensor g = flow.gradient(0).contiguous().view(layout.rows);
    const Tensor scale = *saved_scale;
    Tensor deviations = deviations_from(*saved_mean, (*saved_x).reshape(layout.rows));
    const Tensor of_bias = row_totals(ReduceOp::sum, g);
    const Tensor of_weight = row_totals(ReduceOp::sum, deviations * g) * scale;
    if (bias) flow.add(bias, sum(of_bias, 0).flatten());
    if (weight) flow.add(weight, sum(of_weight, 0).flatten());
    if (!x) return;
    const Tensor gain = layout.per_channel(*saved_weight, 1);
    const Tensor gradient = g * (gain * scale);
    if (has_own_statistics) {
      deviations.mul_(layout.average(of_weight * gain) * scale * scale);
      deviations.add_(layout.average(of_bias * gain) * scale);
      gradient.sub_(deviations);
    }
    flow.add(x, gradient.view(flow.gradient(0).shape()));
  }

  Input x, weight, bias;
  Saved saved_x, saved_weight, saved_mean, saved_scale;
  ChannelLayout layout;
  bool has_own_statistics;
};

struct Statistics {
  Tensor mean, variance;
};

/// Uses `statistics` if they are defined, and otherwise sets them to those of x.
Tensor normalize_channels(std::string_view op, const Tensor& x, const Tensor& weight,
                          const Tensor& bias, const ChannelLayout& layout, double eps,
                          Statistics& statistics) {
  Recording step(op, x, weight, bias);
  const Tensor rows = x.contiguous().view(layout.rows);
  const bool has_own_statistics = !statistics.mean.defined();
  if (has_own_statistics) statistics.mean = layout.average(row_totals(ReduceOp::sum, rows));
  const Tensor out = deviations_from(statistics.mean, rows);
  if (has_own_statistics) {
    statistics.variance = layout.average(row_totals(ReduceOp::sum_of_squares, out));
  }
  // An empty x has no statistics, and its parameters' gradients are 0, not NaN.
  const Tensor scale =
      x.numel() > 0 ? rsqrt(statistics.variance + eps) : zeros_like(statistics.variance);
  if (step) {
    step.add(ChannelNormRule{Input(x), Input(weight), Input(bias), Saved(x), Saved(weight),
                             Saved(statistics.mean), Saved(scale), layout, has_own_statistics});
  }
  out.mul_(scale * layout.per_channel(weight, 1));
  if (bias.defined()) out.add_(layout.per_channel(bias));
  return step.result(out.view(x.shape()).to(x.dtype()));
}

/// Returns [batch, channels, elements].
Shape checked_channel_norm(Arguments& check, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, double eps) {
  check("x", x).real().min_rank(2);
  if (weight.defined()) check("weight", weight).real().shape({x.size(1)}, "[channels]");
  if (bias.defined()) check("bias", bias).real().shape({x.size(1)}, "[channels]");
  if (!std::isfinite(eps) || eps < 0) {
    fail("{}: eps must be finite and 0 or more, but is {}", check.op(), eps);
  }
  return {x.size(0), x.size(1), Shape(std::span(x.shape().begin() + 2, x.shape().end())).numel()};
}

void move_towards(const Tensor& running, const Tensor& value, double momentum) {
  running.copy_(running.to(value.dtype()) * (1 - momentum) + value.flatten() * momentum);
}

}  // namespace

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps, Activation activation) {
  Arguments check("group_norm");
  const Shape sizes = checked_channel_norm(check, x, weight, bias, eps);
  if (groups < 1 || sizes[1] % groups != 0) {
    fail("group_norm: groups must divide x's {} channels, but is {}", sizes[1], groups);
  }
  const std::optional<UnaryOp> function = as_unary_op(activation);
  if (fits_f32(x.dtype()) && x.numel() > 0 && is_channels_last(x) &&
      !is_recorded(x, weight, bias)) {
    const Tensor out = Tensor::empty({sizes[0], sizes[2], sizes[1]}, x.dtype(), x.device());
    if (Backend::of(x).group_norm({.x = with_channels_last(x).view(out.shape()),
                                   .out = out,
                                   .weight = contiguous_as(weight, x.dtype()),
                                   .bias = contiguous_as(bias, x.dtype()),
                                   .groups = groups,
                                   .eps = static_cast<float>(eps),
                                   .activation = function})) {
      return as_strided(out, x.shape(), channels_last_strides(x.shape()));
    }
  }
  const ChannelLayout layout{
      {sizes[0], groups, sizes[1] / groups, sizes[2]}, 2, wide_dtype(x.dtype()), x.device()};
  Statistics statistics;
  const Tensor out = normalize_channels(check.op(), x, weight, bias, layout, eps, statistics);
  return function ? activation_of(activation)(out) : out;
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  Arguments check("batch_norm");
  const Shape sizes = checked_channel_norm(check, x, weight, bias, options.eps);
  const ChannelLayout layout{
      {sizes[0], sizes[1], 1, sizes[2]}, 0, wide_dtype(x.dtype()), x.device()};
  const bool has_running = !options.training || running_mean.defined() || running_var.defined();
  const bool updates = options.training && has_running && x.numel() > 0 && !Replay::is_repeating();
  const auto check_running = [&](std::string_view name, const Tensor& values) {
    const Argument argument = check(name, values).real().shape({sizes[1]}, "[channels]");
    if (is_recorded(values)) argument.reject("require no gradient", "does");
    if (updates) argument.writable();
  };
  if (has_running) {
    check_running("running_mean", running_mean);
    check_running("running_var", running_var);
  }
  if (options.training && layout.count() == 1) {
    fail("batch_norm: training needs more than one value for each channel, but x is {}", x.shape());
  }

  Statistics statistics;
  if (!options.training) {
    // The tape keeps the mean, which later training would change.
    statistics = {layout.per_channel(running_mean).clone(), layout.per_channel(running_var)};
  }
  Tensor out = normalize_channels(check.op(), x, weight, bias, layout, options.eps, statistics);
  if (updates) {
    const auto count = static_cast<double>(layout.count());
    move_towards(running_mean, statistics.mean, options.momentum);
    move_towards(running_var, statistics.variance * (count / (count - 1)), options.momentum);
  }
  return out;
}

}  // namespace wick
