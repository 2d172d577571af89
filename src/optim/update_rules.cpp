#include "optim/update_rules.h"

#include <array>
#include <cmath>

#include "core/fail.h"
#include "ops/fused.h"
#include "ops/promotion.h"

namespace wick::optim {
namespace {

constexpr std::string_view kMomentum = "momentum_buffer";
constexpr std::string_view kMean = "exp_avg";
constexpr std::string_view kMeanSquare = "exp_avg_sq";

void check_beta(std::string_view name, double beta) {
  if (beta >= 0 && beta < 1) return;
  fail("AdamW: {} must be 0 or more and below 1, but is {}", name, beta);
}

}  // namespace

void check_not_negative(std::string_view op, std::string_view name, double value) {
  if (std::isfinite(value) && value >= 0) return;
  fail("{}: {} must be finite and 0 or more, but is {}", op, name, value);
}

void check_options(const SGDOptions& options) {
  check_not_negative("SGD", "lr", options.lr);
  check_not_negative("SGD", "momentum", options.momentum);
  check_not_negative("SGD", "dampening", options.dampening);
  check_not_negative("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("SGD: nesterov needs a momentum and no dampening, but they are {} and {}",
         options.momentum, options.dampening);
  }
}

void check_options(const AdamWOptions& options) {
  check_not_negative("AdamW", "lr", options.lr);
  check_beta("beta1", options.beta1);
  check_beta("beta2", options.beta2);
  check_not_negative("AdamW", "eps", options.eps);
  check_not_negative("AdamW", "weight_decay", options.weight_decay);
}

ParameterState::Moments moments_of(const SGDOptions& /*options*/) {
  static constexpr std::array kNames = {kMomentum};
  return {.names = kNames, .are_optional = true};
}

ParameterState::Moments moments_of(const AdamWOptions& /*options*/) {
  static constexpr std::array kNames = {kMean, kMeanSquare};
  return {.names = kNames};
}

void update(ParameterState& state, const Tensor& gradient, const SGDOptions& options) {
  Tensor direction = widened(gradient);
  if (options.weight_decay != 0) direction = direction + state.master() * options.weight_decay;
  if (options.momentum != 0) {
    const bool is_damped = options.dampening != 0 && state.has_moment(kMomentum);
    const Tensor& velocity = state.moment(kMomentum);
    velocity.mul_(options.momentum);
    velocity.add_(is_damped ? direction * (1 - options.dampening) : direction);
    direction = options.nesterov ? direction + velocity * options.momentum : velocity;
  }
  state.master().sub_(direction * options.lr);
  if (state.has_master()) state.parameter().copy_(state.master());
}

void update(ParameterState& state, const Tensor& gradient, const AdamWOptions& options) {
  const auto correction = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(state.steps()));
  };
  const bool is_coupled = !options.decoupled_weight_decay && options.weight_decay != 0;
  adamw({.parameter = state.parameter(),
         .gradient = is_coupled ? gradient + state.parameter() * options.weight_decay : gradient,
         .master = state.master(),
         .mean = state.moment(kMean),
         .mean_square = state.moment(kMeanSquare),
         .step = {.mean_rate = 1 - options.beta1,
                  .square_rate = 1 - options.beta2,
                  .decay = is_coupled ? 1 : 1 - options.lr * options.weight_decay,
                  .size = options.lr / correction(options.beta1),
                  .root_correction = 1 / std::sqrt(correction(options.beta2)),
                  .eps = options.eps}});
}

}  // namespace wick::optim
