#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

// Each expert runs once, as linear layers, on all the tokens that chose it.
namespace wick::cpu {
namespace {

/// Places in the [tokens, active] table of chosen experts.
using Choices = std::span<const Index>;

struct Expert {
  Index number;
  Choices choices;
};
using Experts = std::span<const Expert>;

/// Calls `visit(experts)` on all that were chosen. Those with few choices come several at a time,
/// since the product of one is too short for many threads.
void for_each_group(const Tensor& chosen, Index count, FunctionRef<void(Experts)> visit) {
  const std::int32_t* const experts = data_as<std::int32_t>(chosen);
  std::vector<Index> choices(chosen.numel());
  for (Index i = 0; i < std::ssize(choices); ++i) {
    check_expert(experts[i], count);
    choices[i] = i;
  }
  std::ranges::sort(choices, {}, [&](Index i) { return std::pair(experts[i], i); });
  std::vector<Expert> group;
  for (auto first = choices.begin(); first != choices.end();) {
    const auto last =
        std::find_if(first, choices.end(), [&](Index i) { return experts[i] != experts[*first]; });
    if (!group.empty() && std::to_address(last) - group.front().choices.data() > kFewTokens) {
      visit(group);
      group.clear();
    }
    group.push_back({experts[*first], {first, last}});
    first = last;
  }
  visit(group);
}

/// Calls `visit(choice, row)` with each row of an f32 [choices, n].
void for_each_choice(Choices choices, const Tensor& rows, FunctionRef<void(Index, float*)> visit) {
  const Rows<float> of{data_as<float>(rows), rows.size(1)};
  parallel_for(std::ssize(choices), of.stride, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) visit(choices[i], of[i]);
  });
}

/// Those of all the experts, which follow each other.
Choices choices_of(Experts experts) {
  return {experts.front().choices.data(), std::to_address(experts.back().choices.end())};
}

/// The choices' inputs in f32, where each row of x stands for `fan_out` choices.
Tensor inputs_of(Choices choices, const Tensor& x, Index fan_out) {
  const Index width = x.size(1);
  const Elements elements(x);
  Tensor gathered = Tensor::empty({std::ssize(choices), width});
  for_each_choice(choices, gathered, [&](Index choice, float* row) {
    read_into(elements + choice / fan_out * x.stride(0), width, row);
  });
  return gathered;
}

/// `layer`, whose weights and bias are stacks, with each expert's own on its f32 rows.
Tensor project(Experts experts, LinearArgs layer) {
  if (!layer.out.defined()) layer.out = Tensor::empty({layer.x.size(0), layer.weights[0].size(1)});
  std::vector<std::array<Tensor, 2>> matrices(experts.size());
  std::vector<LinearArgs> layers(experts.size(), layer);
  for (Index i = 0, row = 0; const auto& [number, choices] : experts) {
    std::ranges::transform(layer.weights, matrices[i].begin(),
                           [expert = number](const Tensor& all) { return expert_of(all, expert); });
    layers[i].weights = std::span(matrices[i]).first(layer.weights.size());
    if (layer.bias.defined()) layers[i].bias = layer.bias.select(0, number);
    layers[i].x = layer.x.narrow(0, row, std::ssize(choices));
    layers[i++].out = layer.out.narrow(0, row, std::ssize(choices));
    row += std::ssize(choices);
  }
  if (experts.size() > 1 && is_quantized(layer.weights[0].dtype())) {
    quantized_linears(layers);
  } else {
    for (const LinearArgs& each : layers) linear(each);
  }
  return layer.out;
}

/// Leaves the result in `up`.
void apply_clamped(const fast::ClampedSwiglu& swiglu, const Tensor& gate, const Tensor& up) {
  const Kernels& simd = kernels();
  parallel_for(ceil_div(up.numel(), kChunk), kChunk, [&](Index begin, Index end) {
    float highest[kChunk];
    float lowest[kChunk];
    simd.fill(swiglu.limit, kChunk, highest);
    simd.fill(-swiglu.limit, kChunk, lowest);
    for (Index at = begin * kChunk; at < end * kChunk; at += kChunk) {
      const Index n = std::min(kChunk, up.numel() - at);
      float* const g = data_as<float>(gate) + at;
      float* const u = data_as<float>(up) + at;
      simd.binary(BinaryOp::minimum, g, highest, n, g);
      simd.binary(BinaryOp::minimum, u, highest, n, u);
      simd.binary(BinaryOp::maximum, u, lowest, n, u);
      simd.shift_scale(u, n, 1, 1, u);
      simd.binary(BinaryOp::mul, u, g, n, u);
      simd.shift_scale(g, n, 0, swiglu.alpha, g);
      simd.unary(UnaryOp::sigmoid, g, n, g);
      simd.binary(BinaryOp::mul, u, g, n, u);
    }
  });
}

/// What the down projection takes.
Tensor activations_of(const ExpertsArgs& args, Experts experts, const Tensor& x) {
  const fast::Mixture& m = args.mixture;
  const auto times = [&](const Tensor& weights, const Tensor& bias, std::optional<UnaryOp> then) {
    return project(experts, {.x = x, .weights = {&weights, 1}, .bias = bias, .activation = then});
  };
  if (!m.gate.defined()) return times(m.up, m.up_bias, args.activation);
  const bool are_alike = m.gate.dtype() == m.up.dtype() ||
                         (is_quantized(m.gate.dtype()) && is_quantized(m.up.dtype()));
  if (are_alike && !m.clamped && !m.gate_bias.defined() && !m.up_bias.defined()) {
    const std::array weights = {m.gate, m.up};
    return project(experts,
                   {.x = x, .weights = weights, .activation = args.activation, .gated = true});
  }
  const Tensor gate =
      times(m.gate, m.gate_bias, m.clamped ? std::optional<UnaryOp>() : args.activation);
  Tensor up = times(m.up, m.up_bias, std::nullopt);
  m.clamped ? apply_clamped(*m.clamped, gate, up) : binary({BinaryOp::mul, gate, up, up});
  return up;
}

/// Adds one expert's weighted `rows` to the f32 `sums` of the tokens that chose it.
void add_outputs(const ExpertsArgs& args, Choices choices, Rows<float> rows, Rows<float> sums) {
  const Index width = args.x.size(1);
  const Index active = args.routing.experts.size(1);
  const Kernels& simd = kernels();
  const float* const weights = data_as<float>(args.routing.weights);
  const auto token_at = [&](Index i) { return choices[i] / active; };
  parallel_for(std::ssize(choices), width, [&](Index begin, Index end) {
    // A token may choose an expert twice, and then one thread adds both.
    while (begin > 0 && begin < end && token_at(begin) == token_at(begin - 1)) ++begin;
    if (begin == end) return;
    while (end < std::ssize(choices) && token_at(end) == token_at(end - 1)) ++end;
    for (Index i = begin; i < end; ++i) {
      simd.shift_scale(rows[i], width, 0, weights[choices[i]], rows[i]);
      simd.binary(BinaryOp::add, sums[token_at(i)], rows[i], width, sums[token_at(i)]);
    }
  });
}

void add_experts(const ExpertsArgs& args, Experts experts, Rows<float> sums) {
  // First the inputs, and then the outputs.
  const Tensor rows = inputs_of(choices_of(experts), args.x, args.routing.experts.size(1));
  project(experts, {.x = activations_of(args, experts, rows),
                    .weights = {&args.mixture.down, 1},
                    .bias = args.mixture.down_bias,
                    .out = rows});
  for (Index row = 0; const Expert& expert : experts) {
    add_outputs(args, expert.choices, {data_as<float>(rows) + row * sums.stride, sums.stride},
                sums);
    row += std::ssize(expert.choices);
  }
}

}  // namespace

bool grouped_linear(const GroupedLinearArgs& args) {
  const Index columns = args.out.size(1);
  const Elements out(args.out);
  for_each_group(args.experts, args.weights.size(0), [&](Experts group) {
    const Choices choices = choices_of(group);
    const Tensor inputs = inputs_of(choices, args.x, args.out.size(0) / args.x.size(0));
    const Tensor products = project(group, {.x = inputs, .weights = {&args.weights, 1}});
    for_each_choice(choices, products,
                    [&](Index choice, float* row) { write(row, columns, out + choice * columns); });
  });
  return true;
}

bool experts(const ExpertsArgs& args) {
  if (args.norm != nullptr) return false;
  const bool in_place = args.out.dtype() == DType::f32;
  const Tensor sums = in_place ? args.out : Tensor::empty(args.out.shape());
  if (args.residual.defined()) {
    copy({args.residual, sums});
  } else {
    std::fill_n(data_as<float>(sums), sums.numel(), 0.0F);
  }
  for_each_group(args.routing.experts, args.mixture.up.size(0), [&](Experts group) {
    add_experts(args, group, {data_as<float>(sums), sums.size(1)});
  });
  if (!in_place) copy({sums, args.out});
  return true;
}

}  // namespace wick::cpu
