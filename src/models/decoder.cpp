#include "models/decoder.h"

#include <algorithm>
#include <cmath>

#include "core/tensor_impl.h"
#include "models/decoder_weights.h"
#include "models/sharding.h"
#include "wick/ops.h"

namespace wick {
namespace {

Weights standard_weights(const DecoderConfig& config, const Weights& weights) {
  Weights standard =
      (config.wide_activations ? weights.with_wide_range() : weights)
          .adapted([&](StoredTensors& tensors) { standardize(config, tensors, weights.source()); });
  check_rank_count(config, standard);
  return standard;
}

/// The most that one token's temporaries take, as if a layer freed nothing.
std::int64_t token_bytes(const DecoderConfig& config, DType dtype) {
  // q, k and v, the rotated q and the attended values.
  const std::int64_t attention = (3 * config.heads + 2 * config.kv_heads) * config.head_dim;
  const std::int64_t residuals = (config.output_norms ? 8 : 4) * config.width;
  // The gate, the up projection and their product.
  std::int64_t mlp = 3 * config.mlp_width * size_of(dtype);
  if (const auto& experts = config.experts) {
    // The same in each active expert, with a copy of its input and its output; and the logits.
    const std::int64_t each = 3 * experts->mlp_width + 2 * config.width;
    mlp = std::max(experts->dense_layers.empty() ? 0 : mlp,
                   (experts->active * each + experts->count) * size_of(DType::f32));
  }
  return (attention + residuals) * size_of(dtype) + mlp;
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, const Weights& weights)
    : Decoder(standard_weights(config, weights), config) {}

Decoder::Decoder(const Weights& standard, const DecoderConfig& config)
    : embedding_(standard / "model.embed_tokens", standard.share(config.vocabulary), config.width),
      rope_(config.rope, config.head_dim, standard.device()),
      norm_(load_norm(config, standard / "model.norm")),
      head_(uses_table_as_head(config, standard)
                ? Linear("lm_head", embedding_.table())
                : Linear(standard, {{"lm_head", standard.share(config.vocabulary)}}, config.width)),
      logit_cap_(config.logit_cap),
      vocabulary_(config.vocabulary),
      ranks_(standard.ranks()),
      files_(standard.files()) {
  if (config.scaled_embeddings) embedding_scale_ = std::sqrt(static_cast<double>(config.width));
  if (config.learned_positions) {
    positions_.emplace(standard / "model.embed_positions", config.context, config.width);
  }
  if (config.window_rope) {
    window_rope_.emplace(*config.window_rope, config.head_dim, standard.device());
  }
  for (std::int64_t i = 0; i < std::ssize(config.windows); ++i) {
    layers_.emplace_back(config, standard / "model.layers" / std::to_string(i), i);
  }
}

Tensor Decoder::forward(const Batch& batch, const KvCache* cache) const {
  Tensor x = embedding_.forward(batch.ids);
  if (embedding_scale_) x = x * *embedding_scale_;
  if (positions_) x = x + positions_->forward(batch.positions);
  const Rotation rotation = rope_.rotation(batch);
  const Rotation in_window = window_rope_ ? window_rope_->rotation(batch) : rotation;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    x = layers_[i].forward(x, batch, layers_[i].has_window() ? in_window : rotation,
                           cache ? &cache->layers()[i] : nullptr);
  }
  files_.check();
  return x;
}

Tensor Decoder::logits(const Tensor& output) const {
  Tensor logits = head_.forward(output, {.norm = &norm_, .f32_output = true});
  files_.check();
  if (ranks_) logits = gather_columns(*ranks_, logits, vocabulary_);
  return logit_cap_ > 0 ? tanh(logits / logit_cap_) * logit_cap_ : logits;
}

Tensor Decoder::hidden_states(const Tensor& output) const { return fast::normalize(output, norm_); }

void Decoder::for_each_linear(const LinearVisitor& visit) {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    layers_[i].for_each_linear("model.layers." + std::to_string(i) + '.', visit);
  }
  visit("", head_);
}

std::int64_t Decoder::Footprint::streamed_bytes(std::int64_t tokens) const {
  const double idle = std::pow(1 - active_share, static_cast<double>(tokens));
  return weight_bytes - lookup_bytes - std::llround(idle * static_cast<double>(expert_bytes));
}

Decoder::Footprint Decoder::survey(const DecoderConfig& config, const Weights& weights) {
  const Weights standard = standard_weights(config, weights);
  Footprint footprint{.token_bytes = token_bytes(config, standard.dtype()),
                      // Capping and gathering take up to three more steps.
                      .logit_bytes = (config.logit_cap > 0 || standard.ranks() ? 4 : 1) *
                                     config.vocabulary * size_of(DType::f32),
                      .cache = {config.windows, standard.share(config.kv_heads).size,
                                config.head_dim, standard.dtype(), config.rope.short_context(),
                                std::holds_alternative<Rope::Dynamic>(config.rope.scaling)},
                      .max_context = config.learned_positions ? config.context : kMaxContext};
  if (const auto& experts = config.experts) {
    footprint.active_share =
        static_cast<double>(experts->active) / static_cast<double>(experts->count);
  }
  footprint.weight_bytes = standard.survey([&](const Weights& counting) {
    const Decoder decoder(counting, config);
    if (!uses_table_as_head(config, standard)) {
      footprint.lookup_bytes += byte_size(decoder.embedding_.table());
    }
    if (decoder.positions_) footprint.lookup_bytes += byte_size(decoder.positions_->table());
    for (const DecoderLayer& layer : decoder.layers_) {
      if (const auto* mlp = std::get_if<ExpertMlp>(&layer.mlp())) {
        footprint.expert_bytes += mlp->expert_bytes();
      }
    }
  });
  standard.refuse_unused();
  return footprint;
}

}  // namespace wick
