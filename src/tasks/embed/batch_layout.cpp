#include "tasks/embed/batch_layout.h"

#include <algorithm>

namespace wick {
namespace {

void number_positions(std::span<const TokenId> ids, std::optional<std::int64_t> padding_id,
                      std::span<std::int32_t> positions) {
  const auto padding = static_cast<std::int32_t>(padding_id.value_or(-1));
  std::int32_t last = padding;
  for (std::size_t i = 0; i < ids.size(); ++i) positions[i] = ids[i] == padding ? padding : ++last;
}

}  // namespace

BatchShape BatchShape::of(std::span<const EmbeddingModel::Input> inputs) {
  BatchShape shape{.sequences = std::ssize(inputs)};
  for (const EmbeddingModel::Input& input : inputs) {
    shape.tokens += std::ssize(input.tokens.ids);
    shape.longest = std::max<std::int64_t>(shape.longest, std::ssize(input.tokens.ids));
  }
  return shape;
}

std::int64_t BatchLayout::size_of(int field) const {
  if (field < kOffsets) return shape_.tokens;
  return shape_.sequences + (field == kPoolCounts ? 0 : 1);
}

std::int64_t BatchLayout::start_of(int field) const {
  return field == 0 ? 0 : start_of(field - 1) + size_of(field - 1);
}

std::vector<std::int32_t> BatchLayout::pack(std::span<const EmbeddingModel::Input> inputs,
                                            const EmbeddingNetwork& network) const {
  std::vector<std::int32_t> words(size());
  const auto part = [&](Field field) {
    return std::span(words).subspan(start_of(field), size_of(field));
  };
  std::int32_t first = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ModelInput& tokens = inputs[i].tokens;
    const auto length = static_cast<std::int32_t>(tokens.ids.size());
    const auto own = [&](Field field) { return part(field).subspan(first, length); };
    std::ranges::copy(tokens.ids, own(kIds).begin());
    number_positions(tokens.ids, network.padding_id, own(kPositions));
    if (network.segments > 1) std::ranges::copy(tokens.type_ids, own(kSegments).begin());
    std::ranges::fill(own(kLengths), length);

    const auto skipped = static_cast<std::int32_t>(
        network.pooling == Pooling::last_token ? length - 1 : inputs[i].unpooled);
    part(kOffsets)[i] = first;
    part(kPoolStarts)[i] = first + skipped;
    part(kPoolCounts)[i] = inputs[i].pools_first ? 1 : length - skipped;
    first += length;
  }
  std::ranges::fill(part(kOffsets).subspan(inputs.size()), first);
  // The starts of means have to rise, whereas a single row has to exist.
  std::ranges::fill(part(kPoolStarts).subspan(inputs.size()),
                    network.pooling == Pooling::mean ? first : 0);
  return words;
}

BatchLayout::Views BatchLayout::view(const Tensor& buffer) const {
  const auto part = [&](Field field) { return buffer.narrow(0, start_of(field), size_of(field)); };
  return {.batch = {.ids = part(kIds),
                    .positions = part(kPositions),
                    .query_offsets = part(kOffsets),
                    .max_queries = shape_.longest,
                    .sequence_lengths = part(kLengths)},
          .segments = part(kSegments),
          .pool_starts = part(kPoolStarts),
          .pool_counts = part(kPoolCounts)};
}

}  // namespace wick
