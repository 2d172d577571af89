#include "nn/batch.h"

#include <algorithm>

namespace wick {

Batch Batch::pack(std::span<const std::vector<std::int32_t>> sequences, Device device) {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> lengths;
  std::vector<std::int32_t> offsets{0};
  std::int64_t longest = 0;
  for (const std::vector<std::int32_t>& sequence : sequences) {
    ids.insert(ids.end(), sequence.begin(), sequence.end());
    for (std::int32_t i = 0; i < std::ssize(sequence); ++i) positions.push_back(i);
    lengths.resize(ids.size(), static_cast<std::int32_t>(sequence.size()));
    offsets.push_back(static_cast<std::int32_t>(ids.size()));
    longest = std::max<std::int64_t>(longest, std::ssize(sequence));
  }
  const auto upload = [&](const std::vector<std::int32_t>& values) {
    return Tensor::from(values, {std::ssize(values)}, device);
  };
  return {.ids = upload(ids),
          .positions = upload(positions),
          .query_offsets = upload(offsets),
          .max_queries = longest,
          .sequence_lengths = upload(lengths)};
}

}  // namespace wick
