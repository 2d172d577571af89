
#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/arguments.h"
#include "ops/composed.h"

namespace wick {
namespace {

void check_mixture(Arguments& check, const Tensor& x, const Mixture& mixture) {
  const auto weight = [&](std::string_view name, const Tensor& tensor) {
    return check(name, tensor, Accepts::quantized).parameter_for(x.dtype());
  };
  const std::int64_t width = x.size(1);
  weight("gate", mixture.gate).shape({kAnySize, kAnySize, width}, "[experts, hidden, width]");
  const std::int64_t experts = mixture.gate.size(0);
  weight("up", mixture.up).shape(mixture.gate.shape(), "[experts, hidden, width]");
  weight("down", mixture.down)
      .shape({experts, width, mixture.gate.size(1)}, "[experts, width, hidden]");
  if (mixture.gate.numel() == 0 || experts > ExpertsArgs::kMaxExperts) {
    fail("experts: gate must hold 1 to {} experts that are not empty, but is {}",
         ExpertsArgs::kMaxExperts, mixture.gate.shape());
  }
  const std::int64_t most = std::min(experts, ExpertsArgs::kMaxActive);
  if (mixture.active < 1 || mixture.active > most) {
    fail("experts: active must be from 1 to {}, but is {}", most, mixture.active);
  }
  if (mixture.activation == Activation::none) {
    fail("experts: activation must be relu, silu, gelu or gelu_tanh");
  }
}

/// bool [tokens, experts]. An expert is chosen if fewer than `active` others come before it.
Tensor chosen_experts(const Tensor& logits, std::int64_t active) {
  const Tensor own = logits.unsqueeze(2);
  const Tensor other = logits.unsqueeze(1);
  const Tensor index = arange(logits.size(1), DType::i64, logits.device());
  const Tensor rank = sum(where(lt(index, index.unsqueeze(1)), ge(other, own), gt(other, own)), 2);
  return lt(rank, active);
}

/// One expert's matrix, as `fast::linear` takes it.
Tensor matrix_of_expert(const Tensor& experts, std::int64_t expert) {
  Tensor matrix = expert_of(experts, expert);
  if (!is_packed(matrix) || is_quantized(matrix.dtype())) return matrix;
  return fast::embedding(matrix, arange(matrix.size(0), DType::i32, matrix.device()),
                         matrix.dtype());
}

/// The form with gradients. It reads the choices on the host, and gives each expert its tokens.
Tensor mix_one_by_one(const Tensor& x, const Tensor& logits, const Mixture& mixture,
                      const Tensor& residual) {
  const auto [top, chosen] = topk(logits, mixture.active);
  const Tensor shares =
      mixture.renormalize ? softmax(top, 1) : gather(softmax(logits, 1), 1, chosen);
  std::vector<std::vector<std::int64_t>> choices(logits.size(1));
  for (std::int64_t i = 0; const std::int64_t expert : chosen.to_vector<std::int64_t>()) {
    choices[expert].push_back(i++);
  }

  Tensors places;
  Tensors results;
  for (std::int64_t e = 0; e < std::ssize(choices); ++e) {
    if (choices[e].empty()) continue;
    const auto run_expert = [mixture, e](const Tensor& tokens) {
      const Tensor hidden = fast::linear(
          tokens, std::array{matrix_of_expert(mixture.gate, e), matrix_of_expert(mixture.up, e)},
          {.activation = mixture.activation, .gated = true});
      return linear(hidden, matrix_of_expert(mixture.down, e));
    };
    places.push_back(Tensor::from(choices[e], {std::ssize(choices[e])}, x.device()));
    // Or else the tape would keep a copy of each matrix that had to be unpacked.
    results.push_back(
        checkpoint(run_expert, index_select(x, 0, floor_divide(places.back(), mixture.active))));
  }
  if (places.empty()) return residual + x;  // There are no tokens.
  const Tensor by_choice = index_select(cat(results), 0, sort(cat(places)).indices);
  const Tensor weighted =
      by_choice.view({x.size(0), mixture.active, x.size(1)}) * shares.unsqueeze(2);
  return (residual + sum(weighted, 1)).to(x.dtype());
}

}  // namespace

Tensor fast::mix_experts(const Tensor& x, const Tensor& logits, const Mixture& mixture,
                         const Tensor& residual) {
  Arguments check("experts");
  check("x", x).floating().shape({kAnySize, kAnySize}, "[tokens, width]");
  check_mixture(check, x, mixture);
  check("logits", logits)
      .dtype(DType::f32)
      .shape({x.size(0), mixture.gate.size(0)}, "[tokens, experts]");
  check("residual", residual).dtype(x.dtype()).shape(x.shape(), "[tokens, width]");
  if (is_recorded(x, logits, residual, mixture.gate, mixture.up, mixture.down)) {
    return mix_one_by_one(x, logits, mixture, residual);
  }

  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.numel() == 0) return out;
  const bool is_done = Backend::of(x).experts({
      .x = x.contiguous(),
      .logits = logits.contiguous(),
      .active = mixture.active,
      .renormalize = mixture.renormalize,
      .gate = fast::pack(mixture.gate, x.device()),
      .up = fast::pack(mixture.up, x.device()),
      .down = fast::pack(mixture.down, x.device()),
      .activation = *as_unary_op(mixture.activation),
      .residual = residual.contiguous(),
      .out = out,
  });
  return is_done ? out : composed::mix_experts(x, logits, mixture, residual);
}

Tensor composed::mix_experts(const Tensor& x, const Tensor& logits, const Mixture& mixture,
                             const Tensor& residual) {
  const Tensor chosen = chosen_experts(logits, mixture.active);
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  const Tensor shares =
      composed::softmax(mixture.renormalize ? where(chosen, logits, kNever) : logits, 1);
  Tensor out = residual.to(DType::f32);
  for (std::int64_t e = 0; e < logits.size(1); ++e) {
    const Tensor hidden = composed::linear(
        x.to(DType::f32), std::array{mixture.gate.select(0, e), mixture.up.select(0, e)},
        {.activation = mixture.activation, .gated = true});
    const Tensor y = composed::linear(hidden, std::array{mixture.down.select(0, e)}, {});
    out = where(chosen.narrow(1, e, 1), out + shares.narrow(1, e, 1) * y, out);
  }
  return out.to(x.dtype());
}

}  // namespace wick
