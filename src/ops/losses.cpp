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

/// -log softmax(logits)[target] for each row, and 0 for the ignored target. The backward pass needs
/// only two numbers a row, where `log_softmax` would save all of its result.
Tensor row_losses(const Tensor& logits, const Tensor& targets, std::int64_t ignored) {
  const std::int64_t rows = logits.size(0);
  if (logits.dtype() == DType::f64 || logits.numel() == 0) {
    const Tensor counts = ne(targets, ignored);
    const Tensor chosen =
        gather(log_softmax(widened(logits), 1), 1, where(counts, targets, 0).unsqueeze(1));
    return where(counts, -chosen.squeeze(1), 0);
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

/// For [rows, classes] logits, and a class for each. The second result is each row's weight.
std::pair<Tensor, Tensor> class_losses(const Tensor& logits, const Tensor& targets,
                                       const CrossEntropyOptions& options) {
  Tensor losses = row_losses(logits, targets, options.ignore_index);
  const Tensor counts = ne(targets, options.ignore_index);
  Tensor weights = counts;
  if (options.weight.defined()) {
    weights = where(counts, index_select(widened(options.weight), 0, where(counts, targets, 0)), 0);
    losses = losses * weights;
  }
  if (options.label_smoothing > 0) {
    const Tensor even = soft_losses(logits, zeros({}, logits.dtype(), logits.device()), options);
    losses = losses * (1 - options.label_smoothing) + where(counts, even, 0);
  }
  return {losses, weights};
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  Arguments check("cross_entropy");
  check("logits", logits).real().min_rank(1);
  const Argument targets = check("target", target);
  const int class_dim = logits.dim() == 1 ? 0 : 1;
  const std::int64_t classes = logits.size(class_dim);
  if (options.weight.defined())
    check("weight", options.weight).real().shape({classes}, "[classes]");
  if (std::isnan(options.label_smoothing) || options.label_smoothing < 0 ||
      options.label_smoothing > 1) {
    fail("cross_entropy: label_smoothing must be from 0 to 1, but is {}", options.label_smoothing);
  }
  Shape positions = logits.shape();
  positions.erase(class_dim);
  const auto by_position = [&](Tensor x) {
    for (int d = class_dim; d + 1 < x.dim(); ++d) x = x.transpose(d, d + 1);
    return x.reshape({positions.numel(), classes});
  };

  if (is_floating_point(target.dtype())) {
    targets.shape(logits.shape(), "integer classes, or probabilities in the logits' shape");
    const Tensor losses = soft_losses(by_position(logits), by_position(target), options);
    return reduced(losses.view(positions), options.reduction,
                   promote(logits.dtype(), target.dtype()));
  }
  targets.dtype_in({DType::i64, DType::i32, DType::u8})
      .shape(positions, "the logits' shape without the classes");
  const auto [losses, weights] =
      class_losses(by_position(logits), target.flatten().to(DType::i64), options);
  if (options.reduction == Reduction::mean) return (sum(losses) / sum(weights)).to(logits.dtype());
  return reduced(losses.view(positions), options.reduction, logits.dtype());
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  const DType dtype = checked_pair("mse_loss", "x", x, target);
  return reduced(pow(widened(x) - target, 2), reduction, dtype);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  const DType dtype = checked_pair("l1_loss", "x", x, target);
  return reduced(abs(widened(x) - target), reduction, dtype);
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
                                        Reduction reduction) {
  constexpr std::string_view kOp = "binary_cross_entropy_with_logits";
  const DType dtype = checked_pair(kOp, "logits", logits, target);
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
