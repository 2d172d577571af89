#include <cmath>
#include <utility>

#include "core/tensor_impl.h"
#include "nn/heads.h"
#include "nn/initial_values.h"
#include "nn/weights.h"
#include "ops/cache_codes.h"
#include "ops/packed_sequences.h"
#include "wick/transformer.h"

namespace wick::nn {
namespace {

/// Ranks have equally many heads, and a KV head is on equally many ranks, so their means average.
Heads normalize_across_ranks(const Heads& heads, const HeadNorms& norms, Ranks& ranks) {
  const Tensor q = heads.q.flatten(1).to(DType::f32);
  const Tensor k = heads.k.flatten(1).to(DType::f32);
  const Tensor squares = cat({mean(q * q, 1, true), mean(k * k, 1, true)}, 1) / ranks.size();
  ranks.all_reduce(squares);
  const Tensor scales = rsqrt(squares + norms.q.eps);
  const DType dtype = heads.q.dtype();
  return {(q * scales.narrow(1, 0, 1) * norms.q.weight).to(dtype).reshape(heads.q.shape()),
          (k * scales.narrow(1, 1, 1) * norms.k.weight).to(dtype).reshape(heads.k.shape()),
          heads.v};
}

/// For a key that is `ahead` of the query. Near ones have a bucket each, and the other buckets grow
/// geometrically. Their edges lie where they do in transformers, which computes them in f32.
std::int32_t bucket_of(std::int64_t ahead, const RelativeBiasConfig& config) {
  const std::int64_t count = config.causal ? config.buckets : config.buckets / 2;
  const std::int64_t first = ahead > 0 && !config.causal ? count : 0;
  const std::int64_t distance = ahead > 0 && config.causal ? 0 : std::abs(ahead);
  const std::int64_t exact = count / 2;
  if (distance < exact) return static_cast<std::int32_t>(first + distance);
  const auto log_of = [](double x) { return static_cast<float>(std::log(x)); };
  const float share = log_of(static_cast<float>(distance) / static_cast<float>(exact)) /
                      log_of(static_cast<double>(config.max_distance) / static_cast<double>(exact));
  const auto wide = static_cast<std::int64_t>(share * static_cast<float>(count - exact));
  return static_cast<std::int32_t>(first + std::min(exact + wide, count - 1));
}

}  // namespace

KvPages::KvPages(const Weights& weights, std::int64_t heads, std::int64_t dim, std::int64_t window)
    : codes(WeightsImpl::of(weights).target.kv_codes),
      pages(weights.pages({{heads, dim}, codes, window})) {
  if (!codes) return;
  if (dim % kScaleGroup != 0) {
    fail(
        "kv_dtype: an 8-bit cache needs heads of a multiple of {} elements, but the model's have "
        "{}; leave the cache exact",
        kScaleGroup, dim);
  }
  scales = weights.pages({{heads, dim / kScaleGroup}, DType::bf16, window});
}

RelativeBias::RelativeBias(const Weights& weights, const RelativeBiasConfig& config) {
  check_size("RelativeBias", "buckets", config.buckets, 4);
  const std::int64_t exact = config.buckets / (config.causal ? 2 : 4);
  if (config.max_distance <= exact || config.max_distance > kMaxContext) {
    fail("RelativeBias: with {} buckets, max_distance must be from {} to {}, but is {}",
         config.buckets, exact + 1, kMaxContext, config.max_distance);
  }
  const Share heads = weights.share(check_size("RelativeBias", "heads", config.heads, 1));
  weight_ =
      weights.tensor("weight", {config.buckets, heads.whole}).narrow(1, heads.start, heads.size);
  std::vector<std::int32_t> buckets;
  for (std::int64_t ahead = -config.max_distance; ahead <= config.max_distance; ++ahead) {
    buckets.push_back(bucket_of(ahead, config));
  }
  buckets_ = Tensor::from(buckets, {std::ssize(buckets)}, weights.device());
  if (!weight_.requires_grad()) bias_ = forward();
}

Tensor RelativeBias::forward() const {
  if (bias_.defined()) return bias_;
  return index_select(weight_.to(DType::f32), 0, buckets_).transpose(0, 1).contiguous();
}

Attention::Attention(const Weights& weights, const AttentionConfig& config)
    : config_(checked_heads("Attention", weights, config)),
      heads_(weights.share(config.heads)),
      kv_heads_(weights.share(config.kv_heads)),
      no_rotation_{Tensor::from(std::vector<float>(config.head_dim > 1 ? 1 : 0),
                                {config.head_dim > 1 ? 1 : 0}, weights.device())} {
  freeze(no_rotation_.inverse_frequencies);
  if (config.causal) {
    keys_.emplace(weights, kv_heads_.size, config.head_dim, config.window);
    values_.emplace(weights, kv_heads_.size, config.head_dim, config.window);
  }
  if (config.has_sinks)
    sinks_ = weights.exact("sinks", {config.heads}).narrow(0, heads_.start, heads_.size);
  if (!config.head_norm_eps) return;
  if (config.norms_across_heads && !heads_.is_whole()) ranks_ = ranks_of(weights);
  const auto load = [&](std::string_view name, Share all_heads) {
    const Share size = config.norms_across_heads ? all_heads : config.head_dim;
    return fast::Norm{.weight = weights.vector(name, size),
                      .eps = static_cast<float>(*config.head_norm_eps)};
  };
  norms_ = {load("q_norm.weight", queries()), load("k_norm.weight", keys())};
}

Tensor Attention::forward(const Tensor& qkv, const Batch& batch, const Rotation& rotation,
                          const Tensor& relative_bias) const {
  const std::int64_t width = queries().size + 2 * keys().size;
  Argument("Attention", "qkv", qkv)
      .shape({kAnySize, width}, "[tokens, (heads + 2 × kv heads) × head dim]");
  const Tensors parts = split_with_sizes(qkv, {queries().size, keys().size, keys().size}, 1);
  return forward(parts[0], parts[1], parts[2], batch, rotation, relative_bias);
}

struct Attention::Inputs {
  Heads heads;
  /// Those that are still to be applied.
  const HeadNorms* norms;
};

Attention::Inputs Attention::by_head(const Tensor& q, const Tensor& k, const Tensor& v,
                                     const Batch& batch) const {
  const auto split = [&](std::string_view name, const Tensor& x, Share heads) {
    const Shape shape{batch.ids.size(0), heads.size, config_.head_dim};
    const Argument argument("Attention", name, x);
    if (x.shape() != shape)
      argument.shape({shape[0], heads.size * config_.head_dim}, "[tokens, heads × head dim]");
    return x.reshape(shape);
  };
  const Heads parts{split("q", q, heads_), split("k", k, kv_heads_), split("v", v, kv_heads_)};
  if (norms_ && ranks_) return {normalize_across_ranks(parts, *norms_, *ranks_), nullptr};
  return {parts, norms_ ? &*norms_ : nullptr};
}

AttentionOptions Attention::options() const {
  return {.scale = config_.scale,
          .causal = config_.causal,
          .window_left = config_.window - 1,
          .window_right = config_.window - 1,
          .softcap = config_.softcap,
          .sinks = contiguous_as(sinks_, DType::f32)};
}

CacheWrite Attention::cache_for(const Batch& batch) const {
  if (!keys_ || !values_) {
    fail("Attention: one that is not causal takes whole sequences; call it in Model::encode");
  }
  return {keys_->pages.data(batch), values_->pages.data(batch), keys_->pages.paging(batch).rows,
          keys_->scales_for(batch), values_->scales_for(batch)};
}

std::pair<Tensor, KeysAndValues> Attention::store(const Tensor& q, const Tensor& k, const Tensor& v,
                                                  const Batch& batch,
                                                  const Rotation& rotation) const {
  auto [parts, norms] = by_head(q, k, v, batch);
  const bool rotates = rotation.inverse_frequencies.defined();
  const Rotation& turn = rotates ? rotation : no_rotation_;
  if (batch.kind == Batch::Kind::whole) {
    if (rotates || norms != nullptr) parts = parts.rotated(batch.positions, turn, norms);
    if (!keys_ || !keys_->codes) return {parts.q, {parts.k, parts.v}};
    // As the cache would hold them, so that a perplexity tells what that costs.
    const Codes keys = Codes::of(parts.k, *keys_->codes);
    const Codes values = Codes::of(parts.v, keys.codes.dtype());
    return {parts.q, {keys.codes, values.codes, {}, keys.scales, values.scales}};
  }
  const CacheWrite cache = cache_for(batch);
  return {fast::rotate_and_cache(parts.q, parts.k, parts.v, batch.positions, turn, cache, norms),
          {cache.keys, cache.values, keys_.value().pages.paging(batch), cache.key_scales,
           cache.value_scales}};
}

Tensor Attention::attend(const Tensor& q, const KeysAndValues& stored, const Batch& batch,
                         const fast::ChosenKeys& chosen) const {
  if (chosen.positions.defined() && config_.window > 0)
    fail("Attention: one with a window takes no chosen keys");
  return attend_within(batch, q, stored, options(), chosen).flatten(1);
}

Tensor Attention::forward(const Tensor& q, const Tensor& k, const Tensor& v, const Batch& batch,
                          const Rotation& rotation, const Tensor& relative_bias) const {
  if (batch.kind == Batch::Kind::decode && !relative_bias.defined() && keys_ && values_) {
    const auto [parts, norms] = by_head(q, k, v, batch);
    const Batch::Paging& paging = keys_->pages.paging(batch);
    return fast::decode_attention(
               parts.q, parts.k, parts.v, batch.positions,
               rotation.inverse_frequencies.defined() ? rotation : no_rotation_, cache_for(batch),
               norms,
               {paging.lengths, paging.block_table, config_.window, config_.scale, config_.softcap,
                contiguous_as(sinks_, DType::f32)})
        .flatten(1);
  }
  const auto [queries, stored] = store(q, k, v, batch, rotation);
  AttentionOptions biased = options();
  biased.relative_bias = relative_bias;
  return attend_within(batch, queries, stored, biased).flatten(1);
}

KeyIndex::KeyIndex(const Weights& weights, const KeyIndexConfig& config)
    : config_(config), keys_(weights.pages({.row = {config.dim}})) {}

fast::ChosenKeys KeyIndex::forward(const Tensor& q, const Tensor& k, const Batch& batch,
                                   const Tensor& head_weights) const {
  fast::IndexerOptions options{.query_offsets = batch.query_offsets,
                               .max_queries = batch.max_queries,
                               .positions = batch.positions,
                               .head_weights = head_weights,
                               .budget = config_.budget,
                               .group = config_.group};
  if (batch.kind != Batch::Kind::whole) {
    keys_.write(batch, k);
    options.block_table = keys_.paging(batch).block_table;
    if (options.block_table.size(1) * kPageSize <= config_.budget) return {};
    return fast::choose_keys(q, keys_.data(batch), options);
  }
  if (batch.max_queries <= config_.budget) return {};
  const Tensor rows = arange(k.size(0), DType::i32, k.device());
  options.block_table = Packing(batch.query_offsets, k.size(0)).padded(rows, 0, batch.max_queries);
  return fast::choose_keys(q, k.unsqueeze(1), options);
}

}  // namespace wick::nn
