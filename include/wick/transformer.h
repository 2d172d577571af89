#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "wick/export.h"
#include "wick/fast.h"
#include "wick/nn.h"
#include "wick/rope.h"
#include "wick/weights.h"

namespace wick {
class Ranks;
}

// The layers of transformers over packed tokens. They load from Weights, under transformers' names,
// and divide themselves among any ranks.
namespace wick::nn {

/// A Rope's frequencies on a device.
class WICK_API RotaryEmbedding {
 public:
  RotaryEmbedding(const Weights& weights, const Rope& rope, std::int64_t head_dim);

  /// For all layers of one forward.
  fast::Rotation forward(const Batch& batch) const;

 private:
  fast::Rotation rotation_;
  /// Only for LongRoPE. The first is an i32 scalar.
  Tensor short_context_, long_frequencies_;
  /// Only for dynamic scaling: the power of the stretch by which each frequency is multiplied.
  Tensor powers_;
  Rope::Dynamic dynamic_;
};

struct RelativeBiasConfig {
  std::int64_t heads = 0;
  std::int64_t buckets = 32;
  /// Where the last bucket ends. Keys that are farther away fall into it too.
  std::int64_t max_distance = 128;
  /// Otherwise half of the buckets are for the keys after the query.
  bool causal = true;
};

/// T5's relative position bias: what each head adds to a score, by a bucket for the key's distance.
class WICK_API RelativeBias {
 public:
  RelativeBias(const Weights& weights, const RelativeBiasConfig& config);

  /// For all layers of one forward; see `AttentionOptions::relative_bias`.
  Tensor forward() const;

 private:
  /// The first is [buckets, heads]. The last is the result, unless that one is trainable.
  Tensor weight_, buckets_, bias_;
};

struct AttentionConfig {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  /// How many tokens a query sees in one direction, its own included. 0 means all.
  std::int64_t window = 0;
  /// As in AttentionOptions.
  std::optional<float> scale;
  float softcap = 0;
  /// If given, each head of q and k goes through the RMSNorms `q_norm` and `k_norm` first.
  std::optional<double> head_norm_eps;
  /// Otherwise queries see both ways, as in an encoder. That takes whole sequences, and no cache.
  bool causal = true;
  /// The norms of q and k take all of a token's heads together, with a weight for every element.
  bool norms_across_heads = false;
};

/// Self-attention with a paged KV cache, between a layer's input and output projections.
class WICK_API Attention {
 public:
  Attention(const Weights& weights, const AttentionConfig& config);

  /// The outputs of the query projection, and those of the key and of the value projection.
  Share queries() const { return heads_ * config_.head_dim; }
  Share keys() const { return kv_heads_ * config_.head_dim; }

  /// From [tokens, heads × head dim] each, to the same shape as q.
  Tensor forward(const Tensor& q, const Tensor& k, const Tensor& v, const Batch& batch,
                 const fast::Rotation& rotation = {}, const Tensor& relative_bias = {}) const;
  /// From the three side by side.
  Tensor forward(const Tensor& qkv, const Batch& batch, const fast::Rotation& rotation = {},
                 const Tensor& relative_bias = {}) const;

 private:
  AttentionConfig config_;
  Share heads_, kv_heads_;
  std::optional<Pages> keys_, values_;
  std::optional<fast::HeadNorms> norms_;
  /// Set if they share out the heads that those norms take together.
  std::shared_ptr<Ranks> ranks_;
  fast::Rotation no_rotation_;
};

struct CrossAttentionConfig {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  /// As in AttentionOptions.
  std::optional<float> scale;
};

/// Attention to each sequence's source, whose keys and values are made once and then cached.
class WICK_API CrossAttention {
 public:
  CrossAttention(const Weights& weights, const CrossAttentionConfig& config);

  /// As in Attention.
  Share queries() const { return heads_ * config_.head_dim; }
  Share keys() const { return kv_heads_ * config_.head_dim; }

  /// From [tokens, heads × head dim] to the same shape. `kv` projects `Batch::source`, where there
  /// is one, to its keys and values side by side.
  Tensor forward(const Tensor& q, const Linear& kv, const Batch& batch) const;

 private:
  CrossAttentionConfig config_;
  Share heads_, kv_heads_;
  Pages keys_, values_;
};

/// What runs in an MLP's own kernels.
struct MlpStages {
  /// Of the input.
  const Norm* norm = nullptr;
  /// Added to the result.
  Tensor residual;
};

struct MlpConfig {
  std::int64_t width = 0;
  std::int64_t hidden = 0;
  Activation activation = Activation::silu;
  bool gated = true;
  /// Unless given, it has those that are stored.
  std::optional<bool> has_bias;
  std::string gate = "gate_proj", up = "up_proj", down = "down_proj";
};

class WICK_API Mlp {
 public:
  Mlp(const Weights& weights, const MlpConfig& config);

  Tensor forward(const Tensor& x, const MlpStages& stages = {}) const;

 private:
  Activation activation_;
  bool gated_;
  Share hidden_;
  Linear up_, down_;
};

struct MixtureConfig {
  std::int64_t width = 0;
  /// Of each expert.
  std::int64_t hidden = 0;
  Activation activation = Activation::silu;
  std::int64_t count = 0;
  fast::RouteOptions routing;
};

/// The gated MLPs under `experts`, of which the router `gate` chooses some for each token.
class WICK_API MixtureOfExperts {
 public:
  MixtureOfExperts(const Weights& weights, const MixtureConfig& config);

  Tensor forward(const Tensor& x, const MlpStages& stages = {}) const;

 private:
  Tensor router_;
  fast::RouteOptions routing_;
  fast::Mixture mixture_;
  std::shared_ptr<Ranks> ranks_;
};

/// The projection onto the vocabulary of `embedding`.
class WICK_API LmHead {
 public:
  /// If `tied`, it uses the embedding's table, unless a `weight` of its own is stored.
  LmHead(const Weights& weights, const Embedding& embedding, bool tied);

  /// f32 [rows, vocabulary], whole on every rank.
  Tensor forward(const Tensor& x, const Norm* norm = nullptr) const;

 private:
  Linear linear_;
  std::shared_ptr<const LoadedEmbedding> embedding_;
};

}  // namespace wick::nn
