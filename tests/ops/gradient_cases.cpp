#include "ops/gradient_cases.h"

#include <array>

#include "nn/heads.h"
#include "ops/composed.h"
#include "ops/promotion.h"
#include "wick/losses.h"
#include "wick/random.h"

namespace wick::test {
namespace {

using In = const Tensors&;

/// 0, step, 2 × step, ... modulo `size`, beside x.
Tensor hops(const Tensor& x, std::int64_t count, std::int64_t step, std::int64_t size) {
  return remainder(arange(count, DType::i64, x.device()) * step, size);
}

Tensor positive(const Tensor& x) { return x * x + 1; }

/// Lies far from a tie with its neighbours along the last dimension, in any dtype.
Tensor spread(const Tensor& x) { return x / 8 + hops(x, x.size(-1), 7, x.size(-1)) * 2; }

Tensor gated_layer(In x) {
  const Norm norm{x[1], {}, 1e-3F};
  return fast::linear(x[0], std::array{x[2] / 4, x[3] / 4},
                      {.norm = &norm,
                       .bias = x[4],
                       .activation = Activation::silu,
                       .gated = true,
                       .residual = x[5]});
}

Tensor rotated_heads(In x, bool fused) {
  const Tensor positions = hops(x[0], 5, 3, 7).to(DType::i32);
  const Rotation rotation{(arange(3, DType::f32, x[0].device()) + 1) / 4, 1.25F};
  const HeadNorms norms{{x[1], {}, 1e-3F}, {x[2], {}, 1e-3F}};
  const Tensors parts = split_with_sizes(x[0].view({x[0].size(0), 4, -1}), {2, 1, 1}, 1);
  Heads heads{parts[0], parts[1], parts[2]};
  if (fused) {
    heads = heads.rotated(positions, rotation, &norms);
  } else {
    heads.q = composed::rotate(fast::normalize(heads.q, norms.q), positions, rotation);
    heads.k = composed::rotate(fast::normalize(heads.k, norms.k), positions, rotation);
  }
  return cat({heads.q, heads.k, heads.v}, 1);
}

/// The experts are frozen and packed, as a model's are, or else they learn too.
Tensor two_experts(In inputs, bool fused) {
  Tensors x = inputs;
  const bool are_frozen = x.size() == 2;
  for (std::uint64_t seed = x.size(); seed < 5; ++seed) {
    x.push_back(round(randn({3, 11, 11}, seed) * 8).to(x[0].dtype()).to(x[0].device()) / 8);
  }
  for (int i = 2; i < 5; ++i)
    x[i] = are_frozen && fused ? fast::pack(x[i] / 4, x[0].device()) : x[i] / 4;
  const Tensor logits = spread(x[1]);
  if (fused) {
    return fast::mix_experts(x[0], fast::route(logits, {2}), {x[2], x[3], x[4]}, x[0]);
  }
  const auto [top, chosen] = topk(logits, 2);
  const Tensor shares = scatter(zeros_like(logits), 1, chosen, softmax(top, 1));
  const Tensor hidden =
      silu(einsum("tw,ehw->teh", {x[0], x[2]})) * einsum("tw,ehw->teh", {x[0], x[3]});
  return x[0] + einsum("teh,ewh,te->tw", {hidden, x[4], shares});
}

/// Each token takes the best expert of each of its two best groups, through one product.
Tensor routed_product(In x, bool fused) {
  const Tensor logits = spread(x[1]) / 4;
  const Tensor bias = repeat(arange(2, logits.dtype(), logits.device()) * 2, {3});
  if (fused) {
    const auto [experts, weights] = fast::route(logits, {.active = 2,
                                                         .score = fast::Score::sigmoid,
                                                         .bias = bias,
                                                         .groups = 3,
                                                         .active_groups = 2,
                                                         .scale = 2});
    return sum(fast::grouped_linear(x[0], x[2], experts) * weights.unsqueeze(2), 1)
        .to(x[0].dtype());
  }
  const Tensor chosen = topk(logits + 100 * bias, 2).indices;
  const Tensor scores = sigmoid(gather(logits, 1, chosen));
  const Tensor weights = scatter(zeros_like(logits), 1, chosen, 2 * scores / sum(scores, 1, true));
  return einsum("ti,eoi,te->to", {x[0], x[2], weights});
}

/// Adapters of ranks 1 and 2, and a token with neither.
Tensor adapted_product(In x) {
  const Tensor steps = arange(3, DType::i32, x[0].device());
  const fast::LoraStack lora{x[2], x[3], steps + floor_divide(steps, 2), 2};
  return fast::lora_linear(x[0], {&x[1], 1}, {&lora, 1}, steps - 1,
                           {.activation = Activation::silu});
}

Tensor class_loss(In x) {
  const Tensor targets = hops(x[0], x[0].size(0), 5, x[0].size(1));
  return cross_entropy(x[0], targets, {.ignore_index = 5, .reduction = Reduction::none});
}

}  // namespace

std::vector<GradientCase> gradient_cases() {
  return {
      {"activations",
       {{3, 9}},
       [](In x) { return silu(x[0]) + gelu(x[0]) + gelu_tanh(x[0]) + relu_squared(x[0]); }},
      {"kinks",
       {{2, 9}},
       [](In x) { return relu(spread(x[0]) - 7) + clamp(abs(spread(x[0]) - 3), 2, 8); }},
      {"exponentials",
       {{7}},
       [](In x) { return expm1(x[0] / 2) + log1p(positive(x[0])) + erf(x[0]); }},
      {"powers",
       {{4, 8}, {8}},
       [](In x) { return pow(positive(x[0]), tanh(x[1])) + atan2(x[1], positive(x[0])); }},
      {"broadcasts", {{3, 1, 16}, {5, 1}}, [](In x) { return (x[0] - x[1]) / positive(x[1]); }},
      {"views",
       {{4, 3, 4}},
       [](In x) {
         return x[0].permute({2, 0, 1}).diagonal(1).slice(0, 0, 3, 2) *
                x[0].select(0, 1).narrow(1, 1, 3).select(0, 0);
       }},
      {"pieces",
       {{5, 6}},
       [](In x) { return stack({roll(x[0], 2, 1), flip(tril(x[0]), {0, 1})}); }},
      {"padding",
       {{2, 4, 5}},
       [](In x) { return pad(pad(x[0], {2, -1}), {1, 2, 3, 0}, PadMode::reflect); }},
      {"sum_of_long_rows", {{2, 70000}}, [](In x) { return mean(x[0] * x[0], 1); }},
      {"sum_of_long_columns", {{3001, 24}}, [](In x) { return mean(x[0] * x[0], 0); }},
      {"sum_of_odd_columns", {{3, 700, 5}}, [](In x) { return var(x[0], 1); }},
      {"sum_over_two_runs", {{3, 4, 40}}, [](In x) { return logsumexp(x[0], {0, 2}); }},
      {"product", {{3, 4}}, [](In x) { return prod(x[0], 1); }},
      {"extremes",
       {{3, 9}},
       [](In x) { return amax(spread(x[0]), 1) - min(spread(x[0]), 1).values; }},
      {"cumsum_of_rows", {{2, 1100}}, [](In x) { return cumsum(x[0], 1); }},
      {"cumsum_of_columns", {{6, 5}}, [](In x) { return cumsum(x[0], 0); }},
      {"sort", {{3, 9}}, [](In x) { return sort(spread(x[0]), 1, true).values; }},
      {"gather", {{4, 5}}, [](In x) { return gather(x[0], 1, hops(x[0], 21, 2, 5).view({3, 7})); }},
      {"scatter",
       {{2, 5}, {2, 3}},
       [](In x) {
         const Tensor index = hops(x[0], 6, 2, 5).view({2, 3});
         return scatter_add(scatter(x[0], 1, index, x[1]), 1, floor_divide(index, 2), x[1]);
       }},
      {"slices",
       {{5, 8}, {7, 8}},
       [](In x) {
         const Tensor index = hops(x[0], 7, 2, 5);
         return embedding(index, index_add(x[0], 0, index, x[1]));
       }},
      {"matmul",
       {{2, 1, 3, 8}, {4, 8, 5}, {5}},
       [](In x) { return matmul(matmul(x[0], x[1]), x[2]); }},
      {"softmax", {{3, 4, 5}}, [](In x) { return softmax(x[0], 1) + log_softmax(x[0], 2); }},
      {"layer_norm", {{70, 48}, {48}, {48}}, [](In x) { return layer_norm(x[0], x[1], x[2]); }},
      {"norm_with_residual",
       {{5, 48}, {48}, {5, 48}},
       [](In x) { return fast::normalize(x[0], {x[1], {}, 1e-3F}, x[2]); }},
      {"long_rms_norm", {{3, 1031}, {1031}}, [](In x) { return rms_norm(x[0], x[1]); }},
      {"gated_layer", {{5, 16}, {16}, {8, 16}, {8, 16}, {16}, {5, 8}}, gated_layer},
      {"rotation",
       {{5, 32}, {8}, {8}},
       [](In x) { return rotated_heads(x, true); },
       [](In x) { return rotated_heads(x, false); }},
      {"experts",
       {{5, 8}, {5, 3}, {3, 8, 8}, {3, 8, 8}, {3, 8, 8}},
       [](In x) { return two_experts(x, true); },
       [](In x) { return two_experts(x, false); }},
      {"sigmoid_routed_experts",
       {{3, 8}, {3, 6}, {6, 4, 8}},
       [](In x) { return routed_product(x, true); },
       [](In x) { return routed_product(x, false); }},
      {"adapters", {{3, 8}, {4, 8}, {3, 8}, {3, 4}}, adapted_product},
      {"frozen_experts",
       {{5, 11}, {5, 3}},
       [](In x) { return two_experts(x, true); },
       [](In x) { return two_experts(x, false); }},
      {"attention",
       {{2, 9, 4, 64}, {2, 9, 2, 64}, {2, 9, 2, 64}},
       [](In x) { return attention(x[0], x[1], x[2], {.causal = true}); }},
      {"attention_with_a_bias",
       {{1, 5, 2, 8}, {5, 5}},
       [](In x) { return attention(x[0], x[0], x[0], {.mask = x[1]}); }},
      {"cross_entropy", {{7, 1000}}, class_loss},
      {"odd_cross_entropy", {{4, 11}}, class_loss},
      {"other_losses",
       {{3, 4}, {3, 4}},
       [](In x) {
         return mse_loss(x[0], x[1]) + binary_cross_entropy(sigmoid(x[0]), sigmoid(x[1])) +
                binary_cross_entropy_with_logits(x[0], sigmoid(x[1]));
       }},
  };
}

void launch_gradient_cases(Device device, DType dtype) {
  for (const GradientCase& each : gradient_cases()) {
    if (each.name.ends_with("experts")) continue;  // These read the router's choices.
    Tensors inputs;
    for (const Shape& shape : each.shapes)
      inputs.push_back(randn(shape, 1, dtype, device).requires_grad_());
    sum((dtype == DType::f64 && each.in_f64 ? each.in_f64 : each.function)(inputs)).backward();
    const Tensor& x = inputs[0];
    const Tensor state = zeros(x.shape(), wide_dtype(dtype), device);
    adamw({x, x.grad(), state, state, state, {}});
  }
  topk(dropout(rand({5000}, dtype, device), 0.5), 3);
  randperm(3, device);
}

}  // namespace wick::test
