#include <tuple>

#include "core/tensor_impl.h"
#include "nn/heads.h"
#include "nn/initial_values.h"
#include "nn/linear.h"
#include "ops/arguments.h"
#include "ops/cache_codes.h"
#include "wick/transformer.h"

namespace wick::nn {
namespace {

LatentAttentionConfig checked_latent(const Weights& weights, const LatentAttentionConfig& config) {
  check_heads("LatentAttention", weights, config.heads, 1, config.plain_dim);
  check_size("LatentAttention", "rank", config.rank, 1);
  check_size("LatentAttention", "rope_dim", config.rope_dim, 2);
  check_size("LatentAttention", "value_dim", config.value_dim, 1);
  return config;
}

}  // namespace

Tensor rotate_neighbours(const Tensor& x, const Tensor& positions, const Rotation& rotation) {
  Argument("rotate_neighbours", "x", x)
      .shape({kAnySize, kAnySize, kAnySize}, "[tokens, heads, dim]");
  return fast::rotate(part_neighbours(x, 2 * rotation.inverse_frequencies.size(-1)), positions,
                      rotation);
}

LatentAttention::LatentAttention(const Weights& weights, const LatentAttentionConfig& config)
    : config_(checked_latent(weights, config)),
      heads_(weights.share(config.heads)),
      norm_(weights / "kv_a_layernorm", config.rank, config.norm_eps),
      all_heads_(arange(heads_.size, DType::i32, weights.device()).unsqueeze(0)),
      cache_(weights, 1, config.rank + config.rope_dim) {
  if (cache_.codes && config.rank % kScaleGroup != 0) {
    fail(
        "kv_dtype: an 8-bit cache needs latents of a multiple of {} elements, but the model's have "
        "{}; leave the cache exact",
        kScaleGroup, config.rank);
  }
  freeze(all_heads_);
  const std::int64_t plain = config.plain_dim;
  const std::int64_t rows = plain + config.value_dim;
  // GGUF has the two halves of the projection as they are used.
  if (weights.stores("k_b_proj.weight")) {
    to_latent_ = weights.experts("k_b_proj.weight", heads_, config.rank, plain);
    to_values_ = weights.experts("v_b_proj.weight", heads_, config.value_dim, config.rank);
  } else {
    constexpr std::string_view kName = "kv_b_proj.weight";
    to_latent_ = matrices_by_head(weights, kName, heads_, {rows, 0, plain}, config.rank, true);
    to_values_ = matrices_by_head(weights, kName, heads_, {rows, plain, rows}, config.rank, false);
  }
}

Tensor LatentAttention::forward(const Tensor& q, const Tensor& kv, const Batch& batch,
                                const Rotation& rotation, const fast::ChosenKeys& chosen) const {
  const std::int64_t tokens = batch.ids.size(0);
  const std::int64_t rank = config_.rank;
  Argument("LatentAttention", "q", q).shape({tokens, queries().size}, "[tokens, heads × head dim]");
  Argument("LatentAttention", "kv", kv)
      .shape({tokens, rank + config_.rope_dim}, "[tokens, rank + rope dim]");
  const Tensor heads = q.reshape({tokens, heads_.size, config_.plain_dim + config_.rope_dim});
  const Tensor each = all_heads_.expand({tokens, heads_.size});
  const Latents parts{
      .absorbed_q = fast::grouped_linear(heads.narrow(2, 0, config_.plain_dim), to_latent_, each),
      .turning_q = heads.narrow(2, config_.plain_dim, config_.rope_dim),
      .kv = kv,
      .norm = FusedNorm::of(norm_, kv.narrow(1, 0, rank)),
      .positions = batch.positions,
      .rotation = rotation,
      .rotates_neighbours = config_.rotates_neighbours};
  Tensor absorbed;
  KeysAndValues stored;
  if (batch.kind == Batch::Kind::whole) {
    std::tie(absorbed, stored.keys) = join_latents(parts);
    if (cache_.codes) {
      const auto [codes, scales] = Codes::of(stored.keys, *cache_.codes);
      stored = {.keys = codes, .key_scales = scales};
    }
  } else {
    const Batch::Paging& paging = cache_.pages.paging(batch);
    stored = {
        .keys = cache_.pages.data(batch), .paging = paging, .key_scales = cache_.scales_for(batch)};
    absorbed = cache_latents(
        parts, {.keys = stored.keys, .rows = paging.rows, .key_scales = stored.key_scales});
  }
  stored.values = stored.keys.narrow(-1, 0, rank);
  if (cache_.codes) stored.value_scales = stored.key_scales.narrow(-1, 0, rank / kScaleGroup);
  const Tensor latents =
      attend_within(batch, absorbed, stored, {.scale = config_.scale, .causal = true}, chosen);
  return fast::grouped_linear(latents, to_values_, each).flatten(1);
}

}  // namespace wick::nn
