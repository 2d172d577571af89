#include <array>
#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/arguments.h"
#include "ops/composed.h"

namespace wick {
namespace {

void check_stack(Arguments& check, std::string_view name, const Tensor& stack, DType activations,
                 const Shape& shape, std::string_view meaning) {
  check(name, stack, Accepts::quantized).parameter_for(activations).shape(shape, meaning);
  if (stack.numel() == 0 || stack.size(0) > RouteArgs::kMaxExperts) {
    fail("{}: {} must hold 1 to {} experts that are not empty, but is {}", check.op(), name,
         RouteArgs::kMaxExperts, stack.shape());
  }
}

void check_choices(Arguments& check, const Tensor& experts, std::int64_t tokens) {
  const Argument argument = check("the chosen experts", experts);
  argument.dtype(DType::i32).shape({tokens, kAnySize}, "[tokens, active]");
  if (experts.size(1) == 0) argument.reject("be at least one for each token", "are none");
}

void check_mixture(Arguments& check, const Tensor& x, const Mixture& mixture) {
  const std::int64_t width = x.size(1);
  const Tensor& gate = mixture.gate;
  check_stack(check, "gate", gate, x.dtype(), {kAnySize, kAnySize, width},
              "[experts, hidden, width]");
  check_stack(check, "up", mixture.up, x.dtype(), gate.shape(), "[experts, hidden, width]");
  check_stack(check, "down", mixture.down, x.dtype(), {gate.size(0), width, gate.size(1)},
              "[experts, width, hidden]");
  if (mixture.activation == Activation::none) {
    fail("experts: activation must be relu, silu, gelu or gelu_tanh");
  }
}

/// One expert's matrix, as `fast::linear` takes it.
Tensor matrix_of_expert(const Tensor& experts, std::int64_t expert) {
  Tensor matrix = expert_of(experts, expert);
  if (!is_packed(matrix) || is_quantized(matrix.dtype())) return matrix;
  return fast::embedding(matrix, arange(matrix.size(0), DType::i32, matrix.device()),
                         matrix.dtype());
}

/// From an expert's number and some inputs to its outputs.
using ExpertFunction = std::function<Tensor(std::int64_t, const Tensor&)>;

// These two take x as `grouped_linear` does, and give [tokens, active, out].

/// The form with gradients. It reads the choices on the host, and gives each expert its tokens.
Tensor run_chosen_experts(const Tensor& x, const Tensor& experts, std::int64_t count,
                          const ExpertFunction& run) {
  std::vector<std::vector<std::int64_t>> choices(count);
  for (std::int64_t i = 0; const std::int32_t expert : experts.to_vector<std::int32_t>()) {
    check_expert(expert, count);
    choices[expert].push_back(i++);
  }
  const Tensor rows = x.flatten(0, -2);
  const std::int64_t fan_out = x.dim() == 2 ? experts.size(1) : 1;
  Tensors places;
  Tensors results;
  for (std::int64_t e = 0; e < count; ++e) {
    if (choices[e].empty()) continue;
    places.push_back(Tensor::from(choices[e], {std::ssize(choices[e])}, x.device()));
    // Or else the tape would keep a copy of each matrix that had to be unpacked.
    results.push_back(checkpoint([run, e](const Tensor& inputs) { return run(e, inputs); },
                                 index_select(rows, 0, floor_divide(places.back(), fan_out))));
  }
  const Tensor by_choice =
      places.empty() ? run(0, rows) : index_select(cat(results), 0, sort(cat(places)).indices);
  return by_choice.view({experts.size(0), experts.size(1), by_choice.size(1)});
}

/// The composed form, in f32. It runs every expert on every token, and so can be captured.
Tensor run_all_experts(const Tensor& x, const Tensor& experts, std::int64_t count,
                       const ExpertFunction& run) {
  const Tensor inputs = (x.dim() == 2 ? x.unsqueeze(1) : x).to(DType::f32);
  Tensor out = zeros({}, DType::f32, x.device());
  for (std::int64_t e = 0; e < count; ++e)
    out = where(eq(experts, e).unsqueeze(2), run(e, inputs), out);
  return out;
}

Tensor add_weighted(const Tensor& results, const Routing& routing, const Tensor& residual) {
  const Tensor mixed = sum(results * routing.weights.unsqueeze(2), 1);
  return residual.defined() ? residual + mixed : mixed;
}

}  // namespace

Tensor fast::grouped_linear(const Tensor& x, const Tensor& weights, const Tensor& experts) {
  Arguments check("grouped_linear");
  const Argument input = check("x", x);
  input.floating().min_rank(2);
  check_choices(check, experts, x.size(0));
  if (x.dim() > 2) {
    input.shape({x.size(0), experts.size(1), kAnySize}, "[tokens, in] or [tokens, active, in]");
  }
  check_stack(check, "weights", weights, x.dtype(), {kAnySize, kAnySize, x.size(-1)},
              "[experts, out, in]");
  if (is_recorded(x, weights)) {
    return run_chosen_experts(x, experts, weights.size(0),
                              [weights](std::int64_t e, const Tensor& inputs) {
                                return wick::linear(inputs, matrix_of_expert(weights, e));
                              });
  }

  Tensor out = Tensor::empty({x.size(0), experts.size(1), weights.size(1)}, x.dtype(), x.device());
  if (out.numel() == 0) return out;
  Backend& backend = Backend::of(x);
  const bool is_done = backend.supports(weights.dtype()) &&
                       backend.grouped_linear({.x = as_rows(x.contiguous()),
                                               .experts = experts.contiguous(),
                                               .weights = pack(weights, x.device()),
                                               .out = as_rows(out)});
  return is_done ? out : composed::grouped_linear(x, weights, experts);
}

Tensor fast::mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                         const Tensor& residual) {
  Arguments check("experts");
  check("x", x).floating().shape({kAnySize, kAnySize}, "[tokens, width]");
  check_mixture(check, x, mixture);
  check_choices(check, routing.experts, x.size(0));
  check("the routing's weights", routing.weights)
      .dtype(DType::f32)
      .shape(routing.experts.shape(), "[tokens, active]");
  if (residual.defined())
    check("residual", residual).dtype(x.dtype()).shape(x.shape(), "[tokens, width]");
  if (is_recorded(x, routing.weights, residual, mixture.gate, mixture.up, mixture.down)) {
    const auto run = [mixture](std::int64_t e, const Tensor& tokens) {
      const Tensor hidden = fast::linear(
          tokens, std::array{matrix_of_expert(mixture.gate, e), matrix_of_expert(mixture.up, e)},
          {.activation = mixture.activation, .gated = true});
      return wick::linear(hidden, matrix_of_expert(mixture.down, e));
    };
    const Tensor results = run_chosen_experts(x, routing.experts, mixture.gate.size(0), run);
    return add_weighted(results, routing, residual).to(x.dtype());
  }

  Tensor out = empty_like(x);
  if (out.numel() == 0) return out;
  Backend& backend = Backend::of(x);
  const bool is_done = backend.supports(mixture.gate.dtype()) &&
                       backend.supports(mixture.up.dtype()) &&
                       backend.supports(mixture.down.dtype()) &&
                       backend.experts({
                           .x = x.contiguous(),
                           .routing = {routing.experts.contiguous(), routing.weights.contiguous()},
                           .gate = pack(mixture.gate, x.device()),
                           .up = pack(mixture.up, x.device()),
                           .down = pack(mixture.down, x.device()),
                           .activation = *as_unary_op(mixture.activation),
                           .residual = contiguous_as(residual, x.dtype()),
                           .out = out,
                       });
  return is_done ? out : composed::mix_experts(x, routing, mixture, residual);
}

Tensor composed::grouped_linear(const Tensor& x, const Tensor& weights, const Tensor& experts) {
  const auto run = [&](std::int64_t e, const Tensor& inputs) {
    return composed::linear(inputs, std::array{weights.select(0, e)}, {});
  };
  return run_all_experts(x, experts, weights.size(0), run).to(x.dtype());
}

Tensor composed::mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                             const Tensor& residual) {
  const auto run = [&](std::int64_t e, const Tensor& tokens) {
    const Tensor hidden =
        composed::linear(tokens, std::array{mixture.gate.select(0, e), mixture.up.select(0, e)},
                         {.activation = mixture.activation, .gated = true});
    return composed::linear(hidden, std::array{mixture.down.select(0, e)}, {});
  };
  const Tensor results = run_all_experts(x, routing.experts, mixture.gate.size(0), run);
  return add_weighted(results, routing, residual).to(x.dtype());
}

}  // namespace wick
