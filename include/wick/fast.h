#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "wick/attention.h"
#include "wick/export.h"
#include "wick/ops.h"

// The fused ops that layers are made of. Each also has a definition in primitive ops, which runs
// where a backend has no kernel for it.
namespace wick::fast {

/// RMSNorm over the last dimension, or LayerNorm if `centered`.
struct Norm {
  Tensor weight;
  Tensor bias;
  float eps = 0;
  bool centered = false;
};

/// The normalized x, plus `residual` if that is given, which has x's shape and dtype.
WICK_API Tensor normalize(const Tensor& x, const Norm& norm, const Tensor& residual = {});

/// A quantized [rows, in] matrix, or [experts, rows, in] in any dtype, laid out for `device`'s
/// kernels. The ops below do this on every call to a weight that has not been through it.
WICK_API Tensor pack(const Tensor& weight, Device device);

/// y = norm(x) · weightsᵀ + bias, and then
///   with `gated`:  activation(first half of y) × second half of y + residual
///   otherwise:     activation(y) + residual
struct LinearOptions {
  const Norm* norm = nullptr;
  Tensor bias;
  Activation activation = Activation::none;
  bool gated = false;
  Tensor residual;
  /// As logits want: gives f32 whatever x's dtype is, and takes care over x's outliers.
  bool f32_output = false;
};

/// From [..., in] to the outputs of up to three [out, in] weights, side by side. Quantized ones may
/// differ in dtype, but do not mix with floats.
WICK_API Tensor linear(const Tensor& x, std::span<const Tensor> weights,
                       const LinearOptions& options = {});

/// The factors of several LoRA adapters for one [out, in] weight. Adapter i has the rows from
/// offsets[i] to offsets[i + 1], so ranks may differ, or be 0.
struct LoraStack {
  /// In x's dtype: [ranks, in], and [ranks, out], which is each B transposed and times its scale.
  Tensor a, b;
  /// i32 [adapters + 1].
  Tensor offsets;
  /// No adapter has more rows.
  std::int64_t max_rank = 0;
};

/// `linear` with a stack for each weight, where each row of y also gets (norm(x) · aᵀ) · b from its
/// own adapter. The i32 `adapters` broadcast to x's rows, and one out of range, such as -1, means
/// none. The kernels read only the adapters that some row has.
WICK_API Tensor lora_linear(const Tensor& x, std::span<const Tensor> weights,
                            std::span<const LoraStack> loras, const Tensor& adapters,
                            const LinearOptions& options = {});

/// The rows of a [vocabulary, width] table at `ids`, as `dtype`.
WICK_API Tensor embedding(const Tensor& table, const Tensor& ids, DType dtype);

/// Element i < pairs of a head turns with element i + pairs, by the angle position ×
/// inverse_frequencies[i]. Later elements stay as they are.
struct Rotation {
  /// f32 [pairs], or [tokens, pairs].
  Tensor inverse_frequencies;
  /// Multiplies the sine and the cosine, as YaRN asks.
  float magnitude = 1;
};

/// Rotates [tokens, heads, dim] by i32 [tokens] positions.
WICK_API Tensor rotate(const Tensor& x, const Tensor& positions, const Rotation& rotation);

struct CacheWrite {
  /// [pages, page size, kv heads, dim].
  Tensor keys, values;
  /// i32 [tokens]: page × page size + offset, or -1 to skip a token.
  Tensor rows;
  /// For a cache of 8-bit codes, as in AttentionOptions. A group's largest code is 448, or 127.
  Tensor key_scales, value_scales;
};

/// RMSNorms before the rotation: over each head if the weights are [dim], or across all of a
/// token's heads if they are [heads × dim] and [kv heads × dim].
struct HeadNorms {
  Norm q, k;
};

/// Stores the rotated k and the plain v in a paged cache, and returns the rotated q.
WICK_API Tensor rotate_and_cache(const Tensor& q, const Tensor& k, const Tensor& v,
                                 const Tensor& positions, const Rotation& rotation,
                                 const CacheWrite& cache, const HeadNorms* norms = nullptr);

struct DecodeAttentionOptions {
  /// As in AttentionOptions. Each length counts the new token, whose row in the cache is its last.
  Tensor key_lengths, block_table;
  /// How many keys a query sees, its own included. 0 means all.
  std::int64_t window = 0;
  std::optional<float> scale;
  float softcap = 0;
  /// As in AttentionOptions.
  Tensor sinks;
};

/// `rotate_and_cache` and then causal attention, for one new token of each sequence, which no other
/// sequence sees. If the positions, rows, lengths and table all lie in one buffer, as a Batch's do,
/// a GPU reads them and the cache early: they must have been complete by the latest upload or wait.
WICK_API Tensor decode_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                 const Tensor& positions, const Rotation& rotation,
                                 const CacheWrite& cache, const HeadNorms* norms,
                                 const DecodeAttentionOptions& options);

/// How a router's logits become scores: by a softmax over all experts, or each by itself.
enum class Score : std::uint8_t { softmax, sigmoid };

struct RouteOptions {
  /// How many experts a token takes: those with the highest scores, and the first of equals.
  std::int64_t active = 0;
  Score score = Score::softmax;
  /// [experts], added to the scores for the choice, but not for the weights.
  Tensor bias;
  /// The experts form this many groups of neighbours, and are taken only from the `active_groups`
  /// best. A group counts as the sum of its highest 1 or 2 `group_scores`.
  std::int64_t groups = 1, active_groups = 1, group_scores = 1;
  /// The weights are the chosen scores, divided by their sum if `renormalize`, times `scale`.
  bool renormalize = true;
  float scale = 1;
  /// Divides the logits.
  float temperature = 1;
  /// [experts]: each weight is also multiplied by its expert's.
  Tensor expert_scales;
};

/// Each token's experts, best first, and their weights: i32 and f32 [tokens, active].
struct Routing {
  Tensor experts, weights;
};

/// From [tokens, experts] logits, in f32. The weights have gradients.
WICK_API Routing route(const Tensor& logits, const RouteOptions& options);

// The next two take their experts best from `pack`. They read the choices on the device, so they
// can be captured, unless they are recorded.

/// [tokens, active, out]: the products with those of the [experts, out, in] weights that the i32
/// [tokens, active] `experts` name. x is [tokens, in], or [tokens, active, in].
WICK_API Tensor grouped_linear(const Tensor& x, const Tensor& weights, const Tensor& experts);

/// gpt-oss's activation: with g = min(gate, limit), g × sigmoid(alpha × g) × (up + 1), where `up`
/// is clamped to ±limit.
struct ClampedSwiglu {
  float limit = 7, alpha = 1.702F;
};

/// MLPs: (activation(gate) × up) · down, or without a gate, activation(up) · down.
struct Mixture {
  /// [experts, hidden, width] twice, and [experts, width, hidden].
  Tensor gate, up, down;
  Activation activation = Activation::silu;
  /// [experts, hidden] twice, and [experts, width]. Each may be left out.
  Tensor gate_bias, up_bias, down_bias;
  /// Stands in for the activation of a gate.
  std::optional<ClampedSwiglu> clamped;
};

/// Their grouped products as one op: takes [tokens, width] through any `norm` and its experts, and
/// adds their results, by their weights, to any `residual`.
WICK_API Tensor mix_experts(const Tensor& x, const Routing& routing, const Mixture& mixture,
                            const Tensor& residual = {}, const Norm* norm = nullptr);

/// Packed sequences, and where a recurrent op keeps what it carries from one call to the next.
struct Sequences {
  /// i32 [sequences + 1], from 0 to the number of tokens: b owns [offsets[b], offsets[b + 1]).
  Tensor offsets;
  /// None has more. 0 stands for all the tokens, which can be slower.
  std::int64_t max_tokens = 0;
  /// Contiguous [slots, ...]. Without it, each starts from zeros, and the op has gradients.
  Tensor states;
  /// i32 [sequences]: the entry of `states` that each starts from, and ends in.
  Tensor slots;
  /// If given, i32 [tokens]: the entry that receives the state after each token, or -1 for none.
  /// No other is written then, so a sequence can be rolled back to any of these tokens.
  Tensor token_slots;
};

struct CausalConvOptions {
  /// [channels].
  Tensor bias;
  std::int64_t dilation = 1;
  Activation activation = Activation::none;
};

/// A depthwise convolution of [tokens, channels] along each sequence. The last of the weight's
/// [taps, channels] meets the token itself. A state is the latest inputs, as they came:
/// [(taps - 1) × dilation, channels].
WICK_API Tensor causal_conv(const Tensor& x, const Tensor& weight, const Sequences& sequences,
                            const CausalConvOptions& options = {});

struct LinearAttentionOptions {
  /// [tokens, heads], and [heads] twice. With Δ = softplus(dt + dt_bias), the state decays by
  /// exp(-Δ × exp(a_log)) at each token.
  Tensor dt, dt_bias, a_log;
  /// If given, [tokens, heads], for the delta rule. Each head of q and k is then brought to unit
  /// length first, and q is also divided by sqrt(dim).
  Tensor beta;
  /// If given, [heads]: so many times v is added to the result.
  Tensor skip;
  /// i32 [heads]: the head of q and k that each one takes.
  Tensor key_heads;
};

/// The recurrences of Mamba2 and of the gated delta net. At each token, a head's state S decays,
/// gains u kᵀ, and gives S q. In Mamba2 u = Δ v, and under the delta rule sigmoid(beta) (v - S k).
///
/// q and k are [tokens, key heads, dim]. v and the result are [tokens, heads, value dim], and a
/// state is f32 [heads, value dim, dim].
WICK_API Tensor linear_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                 const Sequences& sequences, const LinearAttentionOptions& options);

struct IndexerOptions {
  /// As in AttentionOptions.
  Tensor query_offsets;
  std::int64_t max_queries = 0;
  Tensor block_table;
  /// i32 [tokens]: each query sees the keys up to this one.
  Tensor positions;
  /// [tokens, heads], all 1 unless given.
  Tensor head_weights;
  /// The most keys that are chosen by their scores. A multiple of `group`.
  std::int64_t budget = 0;
  /// So many neighbours are chosen together, by the key of the last. Those after the last whole
  /// group are always taken.
  std::int64_t group = 1;
};

struct ChosenKeys {
  /// i32 [tokens, budget + group - 1], in order. Entries past a token's count are 0.
  Tensor positions;
  /// i32 [tokens].
  Tensor counts;
};

/// For sparse attention: the keys with the highest sum of head weight × relu(q · key) over the
/// heads, and the first of equals. q is [tokens, heads, dim], and the keys [pages, page size, dim].
WICK_API ChosenKeys choose_keys(const Tensor& q, const Tensor& keys, const IndexerOptions& options);

}  // namespace wick::fast
