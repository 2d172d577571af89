#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/sampling_row.h"
#include "wick/attention.h"
#include "wick/tensor.h"

// What `ops/` hands to a backend. It is all checked and on one device, and an undefined tensor is
// an argument left out. "Rows are dense" means that the last stride is 1.
namespace wick {

enum class UnaryOp : std::uint8_t {
  neg,
  abs,
  exp,
  log,
  sqrt,
  rsqrt,
  sin,
  cos,
  tanh,
  sigmoid,
  relu,
  silu,
  gelu,
  gelu_tanh
};
enum class BinaryOp : std::uint8_t { add, sub, mul, div, maximum, minimum, eq, ne, lt, le };
enum class ReduceOp : std::uint8_t { sum, mean, max, argmax };

/// RMSNorm, or LayerNorm if `centered`. The weight and the bias are contiguous, in x's dtype.
struct Norm {
  Tensor weight;
  Tensor bias;
  float eps = 0;
  bool centered = false;
};

/// y = norm(x) · weightsᵀ + bias, where the rows of the weights are stacked in order. Then
///   with `gated`:  out = activation(first half of y) × second half of y + residual
///   otherwise:     out = activation(y) + residual
struct LinearArgs {
  static constexpr std::size_t kMaxParts = 3;

  /// [tokens, in]; rows are dense.
  Tensor x;
  /// Contiguous [rows, in] parts of one dtype: x's, or any float dtype if x is f32.
  /// Or else each is quantized, in a dtype of its own, and packed. `gated` has two of one shape.
  std::span<const Tensor> weights;
  /// Contiguous, in x's dtype, with one element for each row of the weights.
  Tensor bias;
  const Norm* norm = nullptr;
  /// relu, silu, gelu or gelu_tanh.
  std::optional<UnaryOp> activation;
  bool gated = false;
  /// Contiguous, with the shape and dtype of `out`.
  Tensor residual;
  /// Contiguous [tokens, columns], in x's dtype or f32.
  Tensor out;
  /// Whether a row of x with outliers has to keep more than 8 bits against quantized weights.
  bool precise = false;
};

/// A mixture of gated MLPs. Each token takes the `active` experts with its highest logits, the
/// first of equals, each with its share in the softmax of all logits, or only of theirs if
/// `renormalize`:
///   out = residual + Σ share × (activation(x · gateᵀ) × (x · upᵀ)) · downᵀ
struct ExpertsArgs {
  static constexpr std::int64_t kMaxExperts = 1024;
  static constexpr std::int64_t kMaxActive = 32;

  /// Contiguous [tokens, width], and f32 [tokens, experts].
  Tensor x, logits;
  std::int64_t active = 0;
  bool renormalize = true;
  /// From `Backend::pack`: [experts, hidden, width] twice, and [experts, width, hidden]. Each is
  /// quantized, or has x's dtype, or any float dtype if x is f32.
  Tensor gate, up, down;
  UnaryOp activation = UnaryOp::silu;
  /// Contiguous, with the shape and dtype of x.
  Tensor residual, out;
};

/// Rotates q and k by position, and stores k and v in a paged cache.
/// Element i < n = inverse_frequencies.size(-1) of a head turns with element i + n, by the angle
/// position × inverse_frequencies[i], computed in f32. Elements from 2n on stay as they are.
struct RotaryArgs {
  /// [tokens, heads, dim], [tokens, kv heads, dim] and [tokens, kv heads, dim]; rows are dense.
  Tensor q, k, v;
  /// Contiguous i32 [tokens].
  Tensor positions;
  /// Contiguous f32 [n], or [tokens, n] if they differ from token to token.
  Tensor inverse_frequencies;
  /// Multiplies the sine and the cosine, as YaRN asks.
  float magnitude = 1;
  /// RMSNorms over each head of q and of k, before the rotation. Both are given, or neither.
  const Norm* q_norm = nullptr;
  const Norm* k_norm = nullptr;
  /// Contiguous i32 [tokens]: the cache row of each token. A row out of range is skipped.
  Tensor cache_rows;
  /// Contiguous [rows, kv heads, dim].
  Tensor key_cache, value_cache;
  /// Contiguous, with q's shape.
  Tensor rotated_q;
};

struct AttentionArgs {
  /// Always four dimensions: packed tensors come as [1, total, heads, dim]. Rows are dense.
  Tensor q, k, v;
  std::int64_t batch = 0;
  /// As the user gave them, except that `scale` and `max_queries` are set, `causal` is folded into
  /// `window_right`, the windows are below 2^30, `alibi_slopes`, `mask` and the descales are
  /// expanded to their full rank, and the one-dimensional tensors are contiguous.
  AttentionOptions options;
  /// [batch or 1, queries, heads, value dim], in q's dtype or bf16 for f8_e4m3; rows are dense.
  Tensor out;
  /// Contiguous f32 [batch or 1, heads, queries].
  Tensor log_sum_exp;
};

/// The gradients of attention's q, k and v, given that of its result.
struct AttentionBackwardArgs {
  static constexpr std::int64_t kMaxDim = 256;

  /// In f32, f16 or bf16, not paged, with dims up to kMaxDim. Its `out` and `log_sum_exp` are
  /// inputs here, and the sinks enter only through the latter.
  AttentionArgs forward;
  /// With the shapes and the dtype of out, q, k and v; rows are dense. Keys that no query sees get
  /// zeros, those past `key_lengths` too.
  Tensor grad_out, grad_q, grad_k, grad_v;
};

/// Draws one token for each row of logits; see SamplingRow.
struct SampleArgs {
  /// Contiguous f32 [rows, vocabulary]. Kernels may overwrite it.
  Tensor logits;
  /// Contiguous i32 [rows, SamplingRow::kWords], holding a SamplingRow each.
  Tensor rows;
  /// Contiguous i32 [slots, vocabulary]: each token's count in a slot's sequence. It is read, and
  /// counts the new token, only for rows with a penalty.
  Tensor counts;
  /// i32 [slots] and f32 [slots], contiguous. A row writes its slot: the token, and its
  /// log-probability by the logits as they came.
  Tensor tokens, logprobs;

  // These are contiguous too. Without one, a row's wish for it is ignored.

  /// i32 [slots, ceil(vocabulary / 32)]: bit t % 32 of word t / 32 allows token t.
  Tensor masks;
  /// Finite f32 [slots, vocabulary].
  Tensor biases;
  /// i32 and f32 [slots, n], with n up to the vocabulary: a row writes the first of its slot's
  /// entries, likeliest first and equals by id. Both are given, or neither.
  Tensor top_tokens, top_logprobs;
};

}  // namespace wick
