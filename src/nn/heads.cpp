#include "nn/heads.h"

#include <array>

#include "core/tape.h"
#include "nn/initial_values.h"
#include "nn/weights.h"
#include "ops/packed_sequences.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// [sequences, 1, queries, tokens], by the places of both in their sequence.
Tensor mask_of(const fast::ChosenKeys& chosen, const Batch& batch) {
  const std::int64_t tokens = chosen.counts.size(0);
  const Device device = chosen.counts.device();
  const Tensor entries = arange(chosen.positions.size(1), DType::i32, device);
  const Tensor places = where(lt(entries, chosen.counts.unsqueeze(1)), chosen.positions, tokens);
  const Tensor seen = scatter(zeros({tokens, tokens + 1}, DType::u8, device), 1, places, 1);
  const Packing packing(batch.query_offsets, tokens);
  return ne(packing.padded(seen.narrow(1, 0, tokens), 0, batch.max_queries), 0).unsqueeze(1);
}

/// Each query becomes a sequence, whose pages are single keys.
Tensor attend_to_chosen(const Batch& batch, const Tensor& q, const nn::KeysAndValues& stored,
                        const Tensor& block_table, AttentionOptions options,
                        const fast::ChosenKeys& chosen) {
  const Tensor tables =
      index_select(block_table, 0, Packing(batch.query_offsets, q.size(0)).owners);
  options.block_table = gather(tables, 1, floor_divide(chosen.positions, kPageSize)) * kPageSize +
                        remainder(chosen.positions, kPageSize);
  options.key_lengths = chosen.counts;
  const auto single = [](const Tensor& pages) { return pages.flatten(0, 1).unsqueeze(1); };
  for (Tensor* scales : {&options.k_scales, &options.v_scales}) {
    if (scales->defined()) *scales = single(*scales);
  }
  return attention(q.unsqueeze(1), single(stored.keys), single(stored.values), options).squeeze(1);
}

}  // namespace

Tensor attend_within(const Batch& batch, const Tensor& q, const nn::KeysAndValues& stored,
                     AttentionOptions options, const fast::ChosenKeys& chosen) {
  const bool is_sparse = chosen.positions.defined();
  options.k_scales = stored.key_scales;
  options.v_scales = stored.value_scales;
  if (stored.paging && is_sparse)
    return attend_to_chosen(batch, q, stored, stored.paging->block_table, options, chosen);
  options.query_offsets = batch.query_offsets;
  options.max_queries = batch.max_queries;
  if (stored.paging) {
    options.key_lengths = stored.paging->lengths;
    options.block_table = stored.paging->block_table;
  } else {
    options.key_offsets = batch.query_offsets;
    if (is_sparse) options.mask = mask_of(chosen, batch);
  }
  return attention(q, stored.keys, stored.values, options);
}

void check_heads(std::string_view layer, const Weights& weights, std::int64_t heads,
                 std::int64_t kv_heads, std::int64_t head_dim) {
  nn::check_size(layer, "heads", heads, 1);
  nn::check_size(layer, "kv_heads", kv_heads, 1);
  nn::check_size(layer, "head_dim", head_dim, 1);
  if (heads % kv_heads != 0) {
    fail("{}: kv_heads must divide the {} heads, but is {}", layer, heads, kv_heads);
  }
  const int ranks = ranks_of(weights) ? ranks_of(weights)->size() : 1;
  if (heads % ranks != 0 || (kv_heads % ranks != 0 && ranks % kv_heads != 0)) {
    throw Indivisible(fmt::format("{} heads and {} KV heads", heads, kv_heads));
  }
}

Heads Heads::rotated(const Tensor& positions, const Rotation& rotation,
                     const HeadNorms* norms) const {
  if (norms != nullptr && is_recorded(q, k, v, norms->q.weight, norms->k.weight)) {
    return Heads{normalize_heads(q, norms->q), normalize_heads(k, norms->k), v}.rotated(
        positions, rotation, nullptr);
  }
  Recording step("rotate", q, k, v);
  if (step) {
    step.add([inputs = std::array{Input(q), Input(k), Input(v)}, positions = Saved(positions),
              rotation](Flow& flow) {
      // A rotation's transpose turns the other way.
      const Heads back = Heads{flow.gradient(0), flow.gradient(1), flow.gradient(2)}.rotated(
          *positions, {-rotation.inverse_frequencies, rotation.magnitude}, nullptr);
      for (int i = 0; const Tensor& part : {back.q, back.k, back.v}) {
        if (const Input& input = inputs[i++]) flow.add(input, part);
      }
    });
  }
  // One kernel does it all if it is given a cache: here, a single page with a row for each token.
  const auto page = [&] { return Tensor::empty(k.shape(), k.dtype(), k.device()).unsqueeze(0); };
  const CacheWrite cache{page(), page(), arange(k.size(0), DType::i32, k.device())};
  return {step.result(fast::rotate_and_cache(q, k, v, positions, rotation, cache, norms)),
          step.result(cache.keys.squeeze(0)), step.result(cache.values.squeeze(0))};
}

}  // namespace wick
