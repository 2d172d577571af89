#include <algorithm>
#include <array>

#include "core/fail.h"
#include "nn/arguments.h"

// What wick/fast.py is made of.
namespace wick::python {
namespace {

using NamedActivation = std::pair<std::string_view, Activation>;
constexpr auto kActivationNames =
    std::to_array<NamedActivation>({{"relu", Activation::relu},
                                    {"silu", Activation::silu},
                                    {"gelu", Activation::gelu},
                                    {"gelu_tanh", Activation::gelu_tanh},
                                    {"relu_squared", Activation::relu_squared}});

/// What `rotate_and_cache` and `decode_attention` both start with.
using NewTokens =
    std::tuple<Tensor, Tensor, Tensor, Tensor, RotationFields, std::tuple<Tensor, Tensor, Tensor>,
               std::optional<std::pair<NormFields, NormFields>>>;

template <typename Op, typename... Rest>
Tensor on_new_tokens(Op op, const NewTokens& tokens, const Rest&... rest) {
  const auto& [q, k, v, positions, rotation, cache, norms] = tokens;
  const auto& [keys, values, rows] = cache;
  const fast::HeadNorms both =
      norms ? fast::HeadNorms{norm_of(norms->first), norm_of(norms->second)} : fast::HeadNorms{};
  return op(q, k, v, positions, rotation_of(rotation), {keys, values, rows},
            norms ? &both : nullptr, rest...);
}

void bind_rotations(nb::module_& m) {
  m.def(
      "_rotate",
      [](const Tensor& x, const Tensor& positions, const RotationFields& rotation) {
        return fast::rotate(x, positions, rotation_of(rotation));
      },
      WithoutGil());
  m.def(
      "_rotate_and_cache",
      [](const NewTokens& tokens) { return on_new_tokens(fast::rotate_and_cache, tokens); },
      WithoutGil());
  m.def(
      "_decode_attention",
      [](const NewTokens& tokens, const Tensor& key_lengths, const Tensor& block_table,
         std::int64_t window, std::optional<float> scale, float softcap,
         const OptionalTensor& sinks) {
        return on_new_tokens(fast::decode_attention, tokens,
                             fast::DecodeAttentionOptions{key_lengths, block_table, window, scale,
                                                          softcap, or_undefined(sinks)});
      },
      WithoutGil());
}

void bind_experts(nb::module_& m) {
  using Routing = std::pair<Tensor, Tensor>;
  m.def(
      "_route",
      [](const Tensor& logits, std::int64_t active, std::string_view score,
         const OptionalTensor& bias, std::int64_t groups, std::int64_t active_groups,
         std::int64_t group_scores, bool renormalize, float scale, float temperature,
         const OptionalTensor& expert_scales) {
        const auto [experts, weights] = fast::route(
            logits, {active, score_named(score), or_undefined(bias), groups, active_groups,
                     group_scores, renormalize, scale, temperature, or_undefined(expert_scales)});
        return Routing(experts, weights);
      },
      WithoutGil());
  m.def("_grouped_linear", &fast::grouped_linear, WithoutGil());
  using Mixture = std::tuple<OptionalTensor, Tensor, Tensor, std::optional<std::string>,
                             OptionalTensor, OptionalTensor, OptionalTensor, SwigluFields>;
  m.def(
      "_mix_experts",
      [](const Tensor& x, const Routing& routing, const Mixture& mixture,
         const OptionalTensor& residual, const std::optional<NormFields>& fields) {
        const fast::Norm norm = fields ? norm_of(*fields) : fast::Norm{};
        const auto& [gate, up, down, activation, gate_bias, up_bias, down_bias, clamped] = mixture;
        return fast::mix_experts(
            x, {routing.first, routing.second},
            {or_undefined(gate), up, down, activation_named(activation), or_undefined(gate_bias),
             or_undefined(up_bias), or_undefined(down_bias), swiglu_of(clamped)},
            or_undefined(residual), fields ? &norm : nullptr);
      },
      WithoutGil());
}

fast::Sequences sequences_of(const SequencesFields& fields) {
  const auto& [offsets, max_tokens, states, slots, token_slots] = fields;
  return {offsets, max_tokens, or_undefined(states), or_undefined(slots),
          or_undefined(token_slots)};
}

void bind_sequence_ops(nb::module_& m) {
  using T = const Tensor&;
  using Optional = const OptionalTensor&;
  m.def(
      "_causal_conv",
      [](T x, T weight, const SequencesFields& sequences, Optional bias, std::int64_t dilation,
         ActivationName activation) {
        return fast::causal_conv(x, weight, sequences_of(sequences),
                                 {or_undefined(bias), dilation, activation_named(activation)});
      },
      WithoutGil());
  m.def(
      "_linear_attention",
      [](T q, T k, T v, const SequencesFields& sequences, T dt, T dt_bias, T a_log, Optional beta,
         Optional skip, T key_heads) {
        return fast::linear_attention(
            q, k, v, sequences_of(sequences),
            {dt, dt_bias, a_log, or_undefined(beta), or_undefined(skip), key_heads});
      },
      WithoutGil());
  m.def(
      "_choose_keys",
      [](T q, T keys, T offsets, std::int64_t max_queries, T table, T positions, Optional weights,
         std::int64_t budget, std::int64_t group) {
        const fast::ChosenKeys chosen = fast::choose_keys(
            q, keys,
            {offsets, max_queries, table, positions, or_undefined(weights), budget, group});
        return std::pair(chosen.positions, chosen.counts);
      },
      WithoutGil());
}

}  // namespace

Activation activation_named(ActivationName name) {
  if (!name) return Activation::none;
  const auto found = std::ranges::find(kActivationNames, *name, &NamedActivation::first);
  if (found != kActivationNames.end()) return found->second;
  fail("activation must be one of {}, but is {}",
       listed(kActivationNames, ", ", &NamedActivation::first), quote(*name));
}

fast::Score score_named(std::string_view name) {
  if (name == "softmax") return fast::Score::softmax;
  if (name == "sigmoid") return fast::Score::sigmoid;
  fail("route: score must be \"softmax\" or \"sigmoid\", but is {}", quote(name));
}

ActivationName name_of(Activation activation) {
  const auto found = std::ranges::find(kActivationNames, activation, &NamedActivation::second);
  return found == kActivationNames.end() ? ActivationName() : found->first;
}

void bind_fast(nb::module_& m) {
  using Optional = const OptionalTensor&;
  m.def(
      "_normalize",
      [](const Tensor& x, const NormFields& norm, Optional residual) {
        return fast::normalize(x, norm_of(norm), or_undefined(residual));
      },
      WithoutGil());
  m.def(
      "_pack",
      [](const Tensor& weight, const DeviceChoice& device) {
        return fast::pack(weight, device_of(device, weight.device()));
      },
      WithoutGil());
  using Stacks = std::vector<std::tuple<Tensor, Tensor, Tensor, std::int64_t>>;
  m.def(
      "_fused_linear",
      [](const Tensor& x, const Tensors& weights, const std::optional<NormFields>& fields,
         Optional bias, ActivationName activation, bool gated, Optional residual, bool f32_output,
         const Stacks& stacks, Optional adapters) {
        const fast::Norm norm = fields ? norm_of(*fields) : fast::Norm{};
        const fast::LinearOptions options{.norm = fields ? &norm : nullptr,
                                          .bias = or_undefined(bias),
                                          .activation = activation_named(activation),
                                          .gated = gated,
                                          .residual = or_undefined(residual),
                                          .f32_output = f32_output};
        if (stacks.empty() && !adapters) return fast::linear(x, weights, options);
        std::vector<fast::LoraStack> loras;
        for (const auto& [a, b, offsets, max_rank] : stacks)
          loras.push_back({a, b, offsets, max_rank});
        return fast::lora_linear(x, weights, loras, or_undefined(adapters), options);
      },
      WithoutGil());
  m.def("_look_up", &fast::embedding, WithoutGil());
  bind_rotations(m);
  bind_experts(m);
  bind_sequence_ops(m);
}

}  // namespace wick::python
