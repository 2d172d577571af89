#include "engine/source_batch.h"

#include <algorithm>
#include <numeric>

#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {

PackedSources PackedSources::of(std::span<const CachedSource* const> sources) {
  PackedSources packed;
  if (sources.empty()) return packed;
  std::int64_t total = 0;
  for (const CachedSource* source : sources) total += source->contents.numel();
  packed.words = Tensor::empty({total}, DType::i32);
  for (auto* next = data_as<std::byte>(packed.words); const CachedSource* source : sources) {
    packed.positions.push_back(source->positions);
    next =
        std::copy_n(data_as<const std::byte>(source->contents), byte_size(source->contents), next);
    for (std::int64_t position = 0; position < source->positions; ++position) {
      packed.rows.push_back(cache_row(source->pages, position));
    }
  }
  return packed;
}

PackedSources PackedSources::blank(const Model::Source& source,
                                   std::vector<std::int64_t> positions) {
  const std::int64_t total = std::reduce(positions.begin(), positions.end());
  const std::int64_t words =
      source.kind == Media::Kind::text ? total : std::ssize(positions) * source.length;
  return {std::move(positions), zeros({words}, DType::i32), std::vector<std::int32_t>(total)};
}

std::span<const std::int32_t> PackedSources::all_words() const {
  if (!words.defined()) return {};
  return {data_as<const std::int32_t>(words), static_cast<std::size_t>(words.numel())};
}

SourceBatch::SourceBatch(const LoadedModel& model, const PackedSources& sources)
    : model_(model), rows_(Tensor::from(sources.rows, {std::ssize(sources.rows)}, model.device())) {
  const Model::Source& wanted = *model.model().traits().source;
  const bool is_text = wanted.kind == Media::Kind::text;
  const std::span words = sources.all_words();
  const Tensor data = Tensor::from_bytes(std::as_bytes(words), {std::ssize(words)},
                                         is_text ? DType::i32 : DType::f32, model.device());
  std::vector<std::vector<std::int32_t>> sequences;
  for (std::int64_t start = 0; const std::int64_t positions : sources.positions) {
    const std::int64_t length = is_text ? positions : wanted.length;
    media_.push_back({wanted.kind, data.narrow(0, start, length)});
    std::vector<std::int32_t>& ids = sequences.emplace_back(positions);
    if (is_text) std::copy_n(words.begin() + start, length, ids.begin());
    start += length;
  }
  layout_ = Batch::pack(sequences, model.device());
}

void SourceBatch::encode_into(Batch& batch) const {
  batch.source = model_.encode(media_, layout_);
  batch.source_offsets = layout_.query_offsets;
  batch.paging.back().rows = rows_;
}

}  // namespace wick
