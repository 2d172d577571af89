#include "wick/batch.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "ops/arguments.h"
#include "wick/model.h"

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

Batch Batch::of(const Tensor& ids) {
  constexpr std::int64_t kMaxTokens = std::numeric_limits<std::int32_t>::max();
  const Argument argument("Batch", "ids", ids);
  argument.dtype_in({DType::i64, DType::i32}).shape({kAnySize, kAnySize}, "[sequences, tokens]");
  const std::int64_t length = ids.size(1);
  const std::int64_t total = ids.numel();
  if (total == 0 || total > kMaxTokens) {
    argument.reject(fmt::format("have 1 to {} tokens", kMaxTokens),
                    fmt::format("is {}", ids.shape()));
  }
  const Device device = ids.device();
  return {
      .ids = ids.flatten(),
      .positions = arange(length, DType::i32, device).expand(ids.shape()).flatten().contiguous(),
      .query_offsets = arange(0, total + 1, length, DType::i32, device),
      .max_queries = length,
      .sequence_lengths = full({total}, length, DType::i32, device)};
}

Tensor Model::encode(std::span<const Media> /*media*/, const Batch& /*batch*/) const {
  fail("the model has no encode; override it, or declare no source in its Traits");
}

}  // namespace wick
