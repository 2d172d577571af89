#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

// Each expert runs once, as two linear layers, on all the tokens that chose it.
namespace wick::cpu {
namespace {

struct Choice {
  Index token, expert;
  float share;
};

/// Fills `chosen` with one token's experts. `order` has room for all of them.
void choose(const ExpertsArgs& args, Index token, std::span<int> order, std::span<Choice> chosen) {
  const float* logits = data_as<float>(args.logits) + token * std::ssize(order);
  const auto rank = [&](int expert) {
    const float logit = logits[expert];
    return std::pair(std::isnan(logit) ? std::numeric_limits<float>::infinity() : -logit, expert);
  };
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + args.active, {}, rank);

  const auto weight = [&](int expert) { return std::exp(logits[expert] - logits[order[0]]); };
  float total = 0;
  for (const int expert : args.renormalize ? order.first(chosen.size()) : order) {
    total += weight(expert);
  }
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    chosen[i] = {token, order[i], weight(order[i]) / total};
  }
}

/// All tokens' choices, ordered by expert.
std::vector<Choice> route(const ExpertsArgs& args) {
  constexpr Index kWorkPerLogit = 16;
  const Index tokens = args.logits.size(0);
  const Index count = args.logits.size(1);
  std::vector<Choice> choices(tokens * args.active);
  parallel_for(tokens, kWorkPerLogit * count, [&](Index begin, Index end) {
    std::vector<int> order(count);
    for (Index token = begin; token < end; ++token) {
      choose(args, token, order, std::span(choices).subspan(token * args.active, args.active));
    }
  });
  std::ranges::sort(choices, {}, [](const Choice& c) { return std::pair(c.expert, c.token); });
  return choices;
}

/// activation(x · gateᵀ) × (x · upᵀ).
Tensor gated_product(const ExpertsArgs& args, Index expert, const Tensor& x) {
  const std::array weights = {expert_of(args.gate, expert), expert_of(args.up, expert)};
  Tensor hidden = Tensor::empty({x.size(0), weights[0].size(0)});
  const DType gate = weights[0].dtype();
  const DType up = weights[1].dtype();
  if (gate == up || (is_quantized(gate) && is_quantized(up))) {
    linear(
        {.x = x, .weights = weights, .activation = args.activation, .gated = true, .out = hidden});
    return hidden;
  }
  // No one kernel reads both.
  const Tensor factor = Tensor::empty(hidden.shape());
  linear({.x = x, .weights = {weights.data(), 1}, .activation = args.activation, .out = hidden});
  linear({.x = x, .weights = {&weights[1], 1}, .out = factor});
  binary({BinaryOp::mul, hidden, factor, hidden});
  return hidden;
}

/// Adds one expert's shares to the f32 `sums` of the tokens that chose it.
void add_expert(const ExpertsArgs& args, std::span<const Choice> choices, Rows<float> sums) {
  const Index expert = choices.front().expert;
  const Index width = args.x.size(1);
  // First the inputs, and then the outputs.
  const Tensor gathered = Tensor::empty({std::ssize(choices), width});
  const Rows<float> rows{data_as<float>(gathered), width};
  parallel_for(std::ssize(choices), width, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      read_into(Elements(args.x) + choices[i].token * width, width, rows[i]);
    }
  });

  const Tensor down = expert_of(args.down, expert);
  linear({.x = gated_product(args, expert, gathered), .weights = {&down, 1}, .out = gathered});

  const Kernels& simd = kernels();
  parallel_for(std::ssize(choices), width, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      float* sum = sums[choices[i].token];
      simd.shift_scale(rows[i], width, 0, choices[i].share, rows[i]);
      simd.binary(BinaryOp::add, sum, rows[i], width, sum);
    }
  });
}

}  // namespace

bool experts(const ExpertsArgs& args) {
  const bool in_place = args.out.dtype() == DType::f32;
  const Tensor sums = in_place ? args.out : Tensor::empty(args.out.shape());
  copy({args.residual, sums});
  const std::vector<Choice> choices = route(args);
  for (auto first = choices.begin(); first != choices.end();) {
    const auto last =
        std::ranges::upper_bound(first, choices.end(), first->expert, {}, &Choice::expert);
    add_expert(args, {first, last}, {data_as<float>(sums), sums.size(1)});
    first = last;
  }
  if (!in_place) copy({sums, args.out});
  return true;
}

}  // namespace wick::cpu
