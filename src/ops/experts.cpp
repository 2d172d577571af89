#include <array>
#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/arguments.h"
#include "ops/column_order.h"
#include "ops/composed.h"
#include "ops/norm.h"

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
  const Tensor& up = mixture.up;
  check_stack(check, "up", up, x.dtype(), {kAnySize, kAnySize, width}, "[experts, hidden, width]");
  if (mixture.gate.defined()) {
    check_stack(check, "gate", mixture.gate, x.dtype(), up.shape(), "[experts, hidden, width]");
  } else if (mixture.gate_bias.defined() || mixture.clamped) {
    fail("experts: gate_bias and clamped need a gate");
  }
  check_stack(check, "down", mixture.down, x.dtype(), {up.size(0), width, up.size(1)},
              "[experts, width, hidden]");
  const auto check_bias = [&](std::string_view name, const Tensor& bias, std::int64_t size) {
    if (bias.defined())
      check(name, bias).parameter_for(x.dtype()).shape({up.size(0), size}, "[experts, out]");
  };
  check_bias("gate_bias", mixture.gate_bias, up.size(1));
  check_bias("up_bias", mixture.up_bias, up.size(1));
  check_bias("down_bias", mixture.down_bias, width);
  if (mixture.activation == Activation::none) fail("experts: there must be an activation");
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

/// A mixture, one grouped `product` after the other.
Tensor mix_by_products(const Tensor& x, const Routing& routing, const Mixture& mixture,
                       const Tensor& residual, decltype(fast::grouped_linear)& product) {
  const auto project = [&](const Tensor& input, const Tensor& weights, const Tensor& bias) {
    const Tensor y = product(input, weights, routing.experts);
    return bias.defined() ? y + fast::embedding(bias, routing.experts, y.dtype()) : y;
  };
  const ActivationFunction activate = activation_of(mixture.activation);
  Tensor hidden = project(x, mixture.up, mixture.up_bias);
  if (!mixture.gate.defined()) {
    hidden = activate(hidden);
  } else if (const Tensor gate = project(x, mixture.gate, mixture.gate_bias); mixture.clamped) {
    const auto [limit, alpha] = *mixture.clamped;
    const Tensor capped = minimum(gate, limit);
    hidden = capped * sigmoid(capped * alpha) * (clamp(hidden, -limit, limit) + 1);
  } else {
    hidden = activate(gate) * hidden;
  }
  const Tensor results = project(hidden, mixture.down, mixture.down_bias);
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
  if (const ColumnOrder* order = ColumnOrder::of(weights)) {
    const Shape shape{x.size(0), experts.size(1), x.size(-1)};
    const Tensor sources = index_select(order->sources, 0, experts.flatten()).view(shape);
    const Tensor inputs = x.dim() == 2 ? x.unsqueeze(1).expand(shape) : x;
    return grouped_linear(gather(inputs, 2, sources), order->packed, experts);
  }
  if (is_recorded(x, weights)) {
    return run_chosen_experts(x, experts, weights.size(0),
                              [weights](std::int64_t e, const Tensor& inputs) {
                                return wick::linear(inputs, expert_of(weights, e));
                              });
  }

  Tensor out = Tensor::empty({x.size(0), experts.size(1), weights.size(1)}, x.dtype(), x.device());
  if (out.numel() == 0) return out;
  Backend& backend = Backend::of(x);
  const bool is_done = backend.supports(weights.dtype()) &&
                       backend.grouped_linear({.x = as_rows(x),
                                               .experts = experts.contiguous(),
                                               .weights = pack(weights, x.device()),
                                               .out = as_rows(out)});
  return is_done ? out : composed::grouped_linear(x, weights, experts);
}

Tensor fast::mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                         const Tensor& residual, const Norm* norm) {
  Arguments check("experts");
  check("x", x).floating().shape({kAnySize, kAnySize}, "[tokens, width]");
  check_mixture(check, x, mixture);
  check_choices(check, routing.experts, x.size(0));
  check("the routing's weights", routing.weights)
      .dtype(DType::f32)
      .shape(routing.experts.shape(), "[tokens, active]");
  if (residual.defined())
    check("residual", residual).dtype(x.dtype()).shape(x.shape(), "[tokens, width]");
  const Norm ready_norm = norm != nullptr ? checked_norm(check, x, *norm) : Norm{};
  const auto in_stages = [&] {
    if (norm != nullptr) return mix_experts(normalize(x, *norm), routing, mixture, residual);
    return mix_by_products(x, routing, mixture, residual, fast::grouped_linear).to(x.dtype());
  };
  if (is_recorded(x, routing.weights, residual, mixture.gate, mixture.up, mixture.down,
                  mixture.gate_bias, mixture.up_bias, mixture.down_bias, ready_norm.weight,
                  ready_norm.bias)) {
    return in_stages();
  }

  Tensor out = empty_like(x);
  if (out.numel() == 0) return out;
  Backend& backend = Backend::of(x);
  Mixture ready = mixture;
  for (Tensor* matrices : {&ready.gate, &ready.up, &ready.down}) {
    if (!matrices->defined()) continue;
    if (!backend.supports(matrices->dtype()) || ColumnOrder::of(*matrices) != nullptr)
      return in_stages();
    *matrices = pack(*matrices, x.device());
  }
  for (Tensor* bias : {&ready.gate_bias, &ready.up_bias, &ready.down_bias})
    *bias = contiguous_as(*bias, x.dtype());
  const bool is_done = backend.experts({
      .x = x.contiguous(),
      .routing = {routing.experts.contiguous(), routing.weights.contiguous()},
      .mixture = std::move(ready),
      .activation = *as_unary_op(mixture.activation),
      .residual = contiguous_as(residual, x.dtype()),
      .out = out,
      .norm = norm != nullptr ? &ready_norm : nullptr,
  });
  return is_done ? out : in_stages();
}

Tensor composed::grouped_linear(const Tensor& x, const Tensor& weights, const Tensor& experts) {
  const auto run = [&](std::int64_t e, const Tensor& inputs) {
    return composed::linear(inputs, std::array{weights.select(0, e)}, {});
  };
  return run_all_experts(x, experts, weights.size(0), run).to(x.dtype());
}

Tensor composed::mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                             const Tensor& residual, const Norm* norm) {
  const Tensor wide = x.to(DType::f32);
  return mix_by_products(norm != nullptr ? composed::normalize(wide, *norm) : wide, routing,
                         mixture, residual, composed::grouped_linear)
      .to(x.dtype());
}

}  // namespace wick
