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

/// Calls `visit(expert, choices)` for each expert that was chosen.
void for_each_expert(const Tensor& chosen, Index count, FunctionRef<void(Index, Choices)> visit) {
  const std::int32_t* const experts = data_as<std::int32_t>(chosen);
  std::vector<Index> choices(chosen.numel());
  for (Index i = 0; i < std::ssize(choices); ++i) {
    check_expert(experts[i], count);
    choices[i] = i;
  }
  std::ranges::sort(choices, {}, [&](Index i) { return std::pair(experts[i], i); });
  for (auto first = choices.begin(); first != choices.end();) {
    const auto last =
        std::find_if(first, choices.end(), [&](Index i) { return experts[i] != experts[*first]; });
    visit(experts[*first], {first, last});
    first = last;
  }
}

/// Calls `visit(choice, row)` with each row of an f32 [choices, n].
void for_each_choice(Choices choices, const Tensor& rows, FunctionRef<void(Index, float*)> visit) {
  const Rows<float> of{data_as<float>(rows), rows.size(1)};
  parallel_for(std::ssize(choices), of.stride, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) visit(choices[i], of[i]);
  });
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

/// `layer` with one expert's matrix and bias, on f32 rows.
Tensor project(const Tensor& weights, const Tensor& biases, Index expert, LinearArgs layer) {
  const Tensor matrix = expert_of(weights, expert);
  layer.weights = {&matrix, 1};
  if (biases.defined()) layer.bias = biases.select(0, expert);
  if (!layer.out.defined()) layer.out = Tensor::empty({layer.x.size(0), matrix.size(0)});
  linear(layer);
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
Tensor activations_of(const ExpertsArgs& args, Index expert, const Tensor& x) {
  const fast::Mixture& m = args.mixture;
  const LinearArgs activated{.x = x, .activation = args.activation};
  if (!m.gate.defined()) return project(m.up, m.up_bias, expert, activated);
  const bool are_alike = m.gate.dtype() == m.up.dtype() ||
                         (is_quantized(m.gate.dtype()) && is_quantized(m.up.dtype()));
  if (are_alike && !m.clamped && !m.gate_bias.defined() && !m.up_bias.defined()) {
    const std::array weights = {expert_of(m.gate, expert), expert_of(m.up, expert)};
    Tensor hidden = Tensor::empty({x.size(0), weights[0].size(0)});
    linear(
        {.x = x, .weights = weights, .activation = args.activation, .gated = true, .out = hidden});
    return hidden;
  }
  const Tensor gate =
      project(m.gate, m.gate_bias, expert, m.clamped ? LinearArgs{.x = x} : activated);
  Tensor up = project(m.up, m.up_bias, expert, {.x = x});
  m.clamped ? apply_clamped(*m.clamped, gate, up) : binary({BinaryOp::mul, gate, up, up});
  return up;
}

/// Adds one expert's weighted outputs to the f32 `sums` of the tokens that chose it.
void add_expert(const ExpertsArgs& args, Index expert, Choices choices, Rows<float> sums) {
  const Index width = args.x.size(1);
  const Index active = args.routing.experts.size(1);
  // First the inputs, and then the outputs.
  const Tensor rows = inputs_of(choices, args.x, active);
  project(args.mixture.down, args.mixture.down_bias, expert,
          {.x = activations_of(args, expert, rows), .out = rows});

  const Kernels& simd = kernels();
  const float* const weights = data_as<float>(args.routing.weights);
  const auto token_at = [&](Index i) { return choices[i] / active; };
  parallel_for(std::ssize(choices), width, [&](Index begin, Index end) {
    // A token may choose an expert twice, and then one thread adds both.
    while (begin > 0 && begin < end && token_at(begin) == token_at(begin - 1)) ++begin;
    if (begin == end) return;
    while (end < std::ssize(choices) && token_at(end) == token_at(end - 1)) ++end;
    for (Index i = begin; i < end; ++i) {
      float* const row = data_as<float>(rows) + i * width;
      simd.shift_scale(row, width, 0, weights[choices[i]], row);
      simd.binary(BinaryOp::add, sums[token_at(i)], row, width, sums[token_at(i)]);
    }
  });
}

}  // namespace

bool grouped_linear(const GroupedLinearArgs& args) {
  const Index columns = args.out.size(1);
  const Elements out(args.out);
  for_each_expert(args.experts, args.weights.size(0), [&](Index expert, Choices choices) {
    const Tensor inputs = inputs_of(choices, args.x, args.out.size(0) / args.x.size(0));
    const Tensor products = project(args.weights, {}, expert, {.x = inputs});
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
  for_each_expert(args.routing.experts, args.mixture.up.size(0),
                  [&](Index expert, Choices choices) {
                    add_expert(args, expert, choices, {data_as<float>(sums), sums.size(1)});
                  });
  if (!in_place) copy({sums, args.out});
  return true;
}

}  // namespace wick::cpu
