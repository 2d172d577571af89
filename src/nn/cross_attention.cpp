#include "core/fail.h"
#include "nn/heads.h"
#include "ops/arguments.h"
#include "wick/transformer.h"

namespace wick::nn {

CrossAttention::CrossAttention(const Weights& weights, const CrossAttentionConfig& config)
    : config_(checked_heads("CrossAttention", weights, config)),
      heads_(weights.share(config.heads)),
      kv_heads_(weights.share(config.kv_heads)),
      keys_(weights.pages({.row = {kv_heads_.size, config.head_dim}, .over = Span::source})),
      values_(weights.pages({.row = {kv_heads_.size, config.head_dim}, .over = Span::source})) {}

Tensor CrossAttention::forward(const Tensor& q, const Linear& kv, const Batch& batch) const {
  const std::int64_t tokens = batch.ids.size(0);
  Argument("CrossAttention", "q", q).shape({tokens, queries().size}, "[tokens, heads × head dim]");
  const Tensor by_head = q.reshape({tokens, heads_.size, config_.head_dim});
  AttentionOptions options{.scale = config_.scale,
                           .query_offsets = batch.query_offsets,
                           .max_queries = batch.max_queries};

  Tensors made;
  if (batch.source.defined()) {
    const Tensor both = kv.forward(batch.source);
    Argument("CrossAttention", "kv's output", both)
        .shape({kAnySize, 2 * keys().size}, "[positions, 2 × kv heads × head dim]");
    made = split_with_sizes(both.reshape({both.size(0), -1, config_.head_dim}),
                            {kv_heads_.size, kv_heads_.size}, 1);
  }
  if (batch.kind == Batch::Kind::whole) {
    if (made.empty() || !batch.source_offsets.defined()) {
      fail(
          "CrossAttention: whole sequences need Batch::source and source_offsets; set them from "
          "the model's encode");
    }
    options.key_offsets = batch.source_offsets;
    return attention(by_head, made[0], made[1], options).reshape(q.shape());
  }

  if (!made.empty()) {
    keys_.write(batch, made[0]);
    values_.write(batch, made[1]);
  }
  const Batch::Paging& paging = keys_.paging(batch);
  options.key_lengths = paging.lengths;
  options.block_table = paging.block_table;
  return attention(by_head, keys_.data(batch), values_.data(batch), options).reshape(q.shape());
}

}  // namespace wick::nn
