#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "wick/export.h"
#include "wick/fast.h"
#include "wick/nn.h"
#include "wick/rope.h"
#include "wick/weights.h"

namespace wick {
class Ranks;
}  // namespace wick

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
  /// Whether it has `sinks`; see AttentionOptions.
  bool has_sinks = false;
};

/// What a batch's queries attend to: its own keys and values, [tokens, kv heads, dim], or with
/// `paging`, the pages that those are among.
struct KeysAndValues {
  Tensor keys, values;
  std::optional<Batch::Paging> paging;
  /// If they are 8-bit codes; see AttentionOptions.
  Tensor key_scales, value_scales;
};

/// The pages for a layer's keys, or its values, in the dtype that was chosen for the KV cache.
struct WICK_API KvPages {
  KvPages(const Weights& weights, std::int64_t heads, std::int64_t dim, std::int64_t window = 0);

  /// Undefined for an exact cache.
  Tensor scales_for(const Batch& batch) const { return scales ? scales->data(batch) : Tensor(); }

  /// The dtype of the 8-bit codes, if there are any.
  std::optional<DType> codes;
  Pages pages;
  std::optional<Pages> scales;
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

  // `forward` in two steps, for layers that share keys and values, or see only some.

  /// Gives q as [tokens, heads, head dim], normalized and rotated, and what it attends to.
  std::pair<Tensor, KeysAndValues> store(const Tensor& q, const Tensor& k, const Tensor& v,
                                         const Batch& batch,
                                         const fast::Rotation& rotation = {}) const;
  /// To [tokens, heads × head dim]. If keys are `chosen`, each query sees just its own.
  Tensor attend(const Tensor& q, const KeysAndValues& stored, const Batch& batch,
                const fast::ChosenKeys& chosen = {}) const;

 private:
  struct Inputs;

  Inputs by_head(const Tensor& q, const Tensor& k, const Tensor& v, const Batch& batch) const;
  AttentionOptions options() const;
  fast::CacheWrite cache_for(const Batch& batch) const;

  AttentionConfig config_;
  Share heads_, kv_heads_;
  std::optional<KvPages> keys_, values_;
  std::optional<fast::HeadNorms> norms_;
  /// Set if they share out the heads that those norms take together.
  std::shared_ptr<Ranks> ranks_;
  fast::Rotation no_rotation_;
  Tensor sinks_;
};

struct KeyIndexConfig {
  std::int64_t dim = 0;
  /// As in `fast::IndexerOptions`.
  std::int64_t budget = 0, group = 1;
};

/// The part of a sparse attention's indexer that caches its keys, and chooses among them.
class WICK_API KeyIndex {
 public:
  KeyIndex(const Weights& weights, const KeyIndexConfig& config);

  /// Takes [tokens, heads, dim] and [tokens, dim]. The result is undefined if the batch is known to
  /// have no sequence beyond the budget.
  fast::ChosenKeys forward(const Tensor& q, const Tensor& k, const Batch& batch,
                           const Tensor& head_weights = {}) const;

 private:
  KeyIndexConfig config_;
  Pages keys_;
};

struct LatentAttentionConfig {
  std::int64_t heads = 0;
  /// Of the latent.
  std::int64_t rank = 0;
  /// A head of the queries has its plain elements first, and then the rotated ones.
  std::int64_t plain_dim = 0, rope_dim = 0, value_dim = 0;
  /// Whether neighbours rotate together, rather than the two halves.
  bool rotates_neighbours = true;
  float scale = 1;
  double norm_eps = 1e-6;
};

/// DeepSeek's multi-head latent attention, with `kv_a_layernorm` and `kv_b_proj`. It caches only
/// the latent and one rotated key. That projection is absorbed into the queries and the result.
class WICK_API LatentAttention {
 public:
  LatentAttention(const Weights& weights, const LatentAttentionConfig& config);

  /// The outputs of the query projection, and the inputs of the output projection.
  Share queries() const { return heads_ * (config_.plain_dim + config_.rope_dim); }
  Share values() const { return heads_ * config_.value_dim; }

  /// `kv` is [tokens, rank + rope dim].
  Tensor forward(const Tensor& q, const Tensor& kv, const Batch& batch,
                 const fast::Rotation& rotation, const fast::ChosenKeys& chosen = {}) const;

 private:
  LatentAttentionConfig config_;
  Share heads_;
  RMSNorm norm_;
  /// [heads, rank, plain dim] and [heads, value dim, rank], and i32 [1, heads] that names each.
  Tensor to_latent_, to_values_, all_heads_;
  KvPages cache_;
};

/// `fast::rotate` for heads whose leading elements pair up with their neighbours. The first of each
/// pair ends up in one half of those, and the second in the other.
WICK_API Tensor rotate_neighbours(const Tensor& x, const Tensor& positions,
                                  const fast::Rotation& rotation);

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
  /// Whether the router has an `e_score_correction_bias`, which is then the routing's bias.
  bool corrects_scores = false;
  /// As in MlpConfig and `fast::Mixture`. The biases include the router's.
  bool gated = true, has_biases = false;
  std::optional<fast::ClampedSwiglu> clamped;
  /// If positive, every token also goes through the MLP `shared_experts`, of this width.
  std::int64_t shared_hidden = 0;
  /// As in Qwen, that is `shared_expert`, and is weighted by a sigmoid of `shared_expert_gate`.
  bool weighs_shared = false;
};

/// Chooses each token's experts.
class WICK_API Router {
 public:
  Router(const Weights& weights, const MixtureConfig& config);

  fast::Routing forward(const Tensor& x, const Norm* norm = nullptr) const;

 private:
  Tensor weight_, bias_;
  fast::RouteOptions options_;
};

/// The routed MLPs of a mixture.
class WICK_API Experts {
 public:
  Experts(const Weights& weights, const MixtureConfig& config);

  Tensor forward(const Tensor& x, const fast::Routing& routing, const MlpStages& stages = {}) const;

 private:
  fast::Mixture mixture_;
  bool streams_ = true;
  std::shared_ptr<Ranks> ranks_;
};

/// The Router `gate`, the Experts `experts`, and any shared ones.
class WICK_API MixtureOfExperts {
 public:
  MixtureOfExperts(const Weights& weights, const MixtureConfig& config);

  Tensor forward(const Tensor& x, const MlpStages& stages = {}) const;

 private:
  Router router_;
  Experts experts_;
  std::optional<Mlp> shared_;
  std::optional<Linear> shared_gate_;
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
