#include "wick/losses.h"

#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/promotion.h"

// Losses are computed, and reduced, in the wide dtype, and then rounded once.
namespace wick {
namespace {

Tensor reduced(const Tensor& losses, Reduction reduction, DType dtype) {
  if (reduction == Reduction::none) return losses.to(dtype);
  if (reduction == Reduction::batchmean && losses.dim() > 0)
    return (sum(losses) / losses.size(0)).to(dtype);
  return (reduction == Reduction::mean ? mean(losses) : sum(losses)).to(dtype);
}

/// The dtype of the loss.
DType checked_pair(std::string_view op, std::string_view name, const Tensor& x,
                   const Tensor& target) {
  Arguments check(op);
  check(name, x).real();
  check("target", target).shape(x.shape(), fmt::format("the shape of {}", name));
  return promote(x.dtype(), target.dtype());
}

void run_cross_entropy(const CrossEntropyArgs& args) {
  if (Backend::of(args.logits).cross_entropy(args)) return;
  const Tensor counts = ne(args.targets, args.ignored).unsqueeze(1);
  const Tensor targets = where(counts, args.targets.unsqueeze(1), 0);
  const Tensor highest = args.statistics.narrow(1, 0, 1);
  const Tensor log_total = args.statistics.narrow(1, 1, 1);
  const Tensor losses = args.losses.unsqueeze(1);
  const Tensor logits = widened(args.logits);
  if (args.grad_logits.defined()) {
    const Tensor is_target = eq(arange(logits.size(1), DType::i64, logits.device()), targets);
    const Tensor slopes = exp(logits - highest - log_total) - is_target.to(DType::f32);
    return args.grad_logits.copy_(where(counts, slopes * losses, 0));
  }
  highest.copy_(amax(logits, 1, true));
  const Tensor scores = logits - highest;
  log_total.copy_(log(sum(exp(scores), 1, true)));
  losses.copy_(where(counts, log_total - gather(scores, 1, targets), 0));
}

/// Of [classes] or [batch, classes, ...].
struct Classes {
  Classes(Arguments& check, std::string_view name, const Tensor& x, const Tensor& weight) {
    check(name, x).real().min_rank(1);
    dim = x.dim() == 1 ? 0 : 1;
    count = x.size(dim);
    if (weight.defined()) check("weight", weight).real().shape({count}, "[classes]");
    positions = x.shape();
    positions.erase(dim);
  }

  /// [positions, classes].
  Tensor by_position(Tensor x) const {
    for (int d = dim; d + 1 < x.dim(); ++d) x = x.transpose(d, d + 1);
    return x.reshape({positions.numel(), count});
  }

  /// One i64 for each position.
  Tensor targets(Arguments& check, const Tensor& target, std::string_view meaning) const {
    check("target", target).dtype_in({DType::i64, DType::i32, DType::u8}).shape(positions, meaning);
    return target.flatten().to(DType::i64);
  }

  /// A mean is by the positions' weights.
  Tensor reduced_with(const Tensor& losses, const Tensor& weights, Reduction reduction,
                      DType dtype) const {
    if (reduction == Reduction::mean) return (sum(losses) / sum(weights)).to(dtype);
    return reduced(losses.view(positions), reduction, dtype);
  }

  int dim = 0;
  std::int64_t count = 0;
  Shape positions;
};

/// -x[target] for each row, and 0 for the ignored target.
Tensor negated_picks(const Tensor& x, const Tensor& targets, std::int64_t ignored) {
  const Tensor counts = ne(targets, ignored);
  return where(counts, -gather(x, 1, where(counts, targets, 0).unsqueeze(1)).squeeze(1), 0);
}

/// How much each target counts.
Tensor target_weights(const Tensor& targets, const Tensor& weight, std::int64_t ignored) {
  Tensor counts = ne(targets, ignored);
  if (!weight.defined()) return counts;
  return where(counts, index_select(widened(weight), 0, where(counts, targets, 0)), 0);
}

/// -log softmax(logits)[target] for each row, and 0 for the ignored target. The backward pass needs
/// only two numbers a row, where `log_softmax` would save all of its result.
Tensor row_losses(const Tensor& logits, const Tensor& targets, std::int64_t ignored) {
  const std::int64_t rows = logits.size(0);
  if (logits.dtype() == DType::f64 || logits.numel() == 0) {
    return negated_picks(log_softmax(widened(logits), 1), targets, ignored);
  }
  Recording step("cross_entropy", logits);
  const CrossEntropyArgs args{.logits = logits.contiguous(),
                              .targets = contiguous_as(targets, DType::i64),
                              .ignored = ignored,
                              .statistics = Tensor::empty({rows, 2}, DType::f32, logits.device()),
                              .losses = Tensor::empty({rows}, DType::f32, logits.device())};
  run_cross_entropy(args);
  if (step) {
    step.on(logits, [x = Saved(args.logits), targets = Saved(args.targets), ignored,
                     statistics = Saved(args.statistics)](const Tensor& g) {
      Tensor gradient = empty_like(*x);
      run_cross_entropy({*x, *targets, ignored, *statistics, g.contiguous(), gradient});
      return gradient;
    });
  }
  return step.result(args.losses);
}

/// For [rows, classes] logits, and probabilities like them.
Tensor soft_losses(const Tensor& logits, const Tensor& shares, const CrossEntropyOptions& options) {
  const double even = options.label_smoothing / static_cast<double>(logits.size(1));
  Tensor terms = widened(shares) * (1 - options.label_smoothing) + even;
  if (options.weight.defined()) terms = terms * options.weight;
  return -sum(log_softmax(widened(logits), 1) * terms, 1);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  Arguments check("cross_entropy");
  const Classes classes(check, "logits", logits, options.weight);
  const Argument given = check("target", target);
  if (std::isnan(options.label_smoothing) || options.label_smoothing < 0 ||
      options.label_smoothing > 1) {
    fail("cross_entropy: label_smoothing must be from 0 to 1, but is {}", options.label_smoothing);
  }
  const Tensor rows = classes.by_position(logits);
  if (is_floating_point(target.dtype())) {
    given.shape(logits.shape(), "integer classes, or probabilities in the logits' shape");
    const Tensor losses = soft_losses(rows, classes.by_position(target), options);
    return reduced(losses.view(classes.positions), options.reduction,
                   promote(logits.dtype(), target.dtype()));
  }

  const Tensor targets = classes.targets(check, target, "the logits' shape without the classes");
  Tensor losses = row_losses(rows, targets, options.ignore_index);
  const Tensor weights = target_weights(targets, options.weight, options.ignore_index);
  if (options.weight.defined()) losses = losses * weights;
  if (options.label_smoothing > 0) {
    const Tensor even = soft_losses(rows, zeros({}, logits.dtype(), logits.device()), options);
    losses =
        losses * (1 - options.label_smoothing) + where(ne(targets, options.ignore_index), even, 0);
  }
  return classes.reduced_with(losses, weights, options.reduction, logits.dtype());
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllLossOptions& options) {
  Arguments check("nll_loss");
  const Classes classes(check, "log_probabilities", log_probabilities, options.weight);
  const Tensor targets = classes.targets(check, target, "the input's shape without the classes");
  const Tensor weights = target_weights(targets, options.weight, options.ignore_index);
  const Tensor losses =
      widened(negated_picks(classes.by_position(log_probabilities), targets, options.ignore_index));
  return classes.reduced_with(losses * weights, weights, options.reduction,
                              log_probabilities.dtype());
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  const DType dtype = checked_pair("mse_loss", "x", x, target);
  return reduced(pow(widened(x) - target, 2), reduction, dtype);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  const DType dtype = checked_pair("l1_loss", "x", x, target);
  return reduced(abs(widened(x) - target), reduction, dtype);
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, Reduction reduction, double beta) {
  const DType dtype = checked_pair("smooth_l1_loss", "x", x, target);
  if (std::isnan(beta) || beta < 0)
    fail("smooth_l1_loss: beta must not be negative, but is {}", beta);
  if (beta == 0) return l1_loss(x, target, reduction);
  const Tensor distance = abs(widened(x) - target);
  const Tensor within = minimum(distance, beta);
  return reduced(within * within / (2 * beta) + (distance - within), reduction, dtype);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction,
              bool log_target) {
  const DType dtype = checked_pair("kl_div", "log_probabilities", log_probabilities, target);
  const Tensor t = target.to(wide_dtype(dtype));
  const Tensor losses = log_target ? exp(t) * (t - log_probabilities)
                                   : t * (log(where(eq(t, 0), 1, t)) - log_probabilities);
  return reduced(losses, reduction, dtype);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            Reduction reduction) {
  constexpr double kLeastLog = -100;
  constexpr double kLeastVariance = 1e-12;
  const DType dtype = checked_pair("binary_cross_entropy", "probabilities", probabilities, target);
  const auto losses = [](const Tensor& p, const Tensor& t) {
    Recording step("binary_cross_entropy", p, t);
    const Tensor log_yes = maximum(log(p), kLeastLog);
    const Tensor log_no = maximum(log1p(-p), kLeastLog);
    if (step) {
      step.on(p, [p = Saved(p), t = Saved(t)](const Tensor& g) {
        return g * (*p - *t) / maximum(*p * (1 - *p), kLeastVariance);
      });
      step.on(t, [p = Saved(p)](const Tensor& g) { return g * (log1p(-*p) - log(*p)); });
    }
    return step.result((t - 1) * log_no - t * log_yes);
  };
  return reduced(losses(widened(probabilities), target.to(wide_dtype(dtype))), reduction, dtype);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction, const Tensor& pos_weight) {
  constexpr std::string_view kOp = "binary_cross_entropy_with_logits";
  const DType dtype = checked_pair(kOp, "logits", logits, target);
  if (pos_weight.defined()) {
    Arguments check(kOp);
    check("logits", logits);
    check("pos_weight", pos_weight);
    const Tensor x = widened(logits);
    const Tensor t = target.to(wide_dtype(dtype));
    return reduced(pos_weight * t * softplus(-x) + (1 - t) * softplus(x), reduction, dtype);
  }
  const auto losses = [&](const Tensor& x, const Tensor& t) {
    Recording step(kOp, x, t);
    if (step) {
      step.on(x, [x = Saved(x), t = Saved(t)](const Tensor& g) { return g * (sigmoid(*x) - *t); });
      step.on(t, [x = Saved(x)](const Tensor& g) { return -g * *x; });
    }
    return step.result((1 - t) * x - minimum(x, 0) + log1p(exp(-abs(x))));
  };
  return reduced(losses(widened(logits), target.to(wide_dtype(dtype))), reduction, dtype);
}

}  // namespace wick
