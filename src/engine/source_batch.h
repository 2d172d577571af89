#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/loaded_model.h"
#include "engine/source_cache.h"

namespace wick {

/// The sources that one step encodes, as the host and the ranks pass them on.
struct PackedSources {
  static PackedSources of(std::span<const CachedSource* const> sources);
  /// All zeros, with so many positions each.
  static PackedSources blank(const Model::Source& source, std::vector<std::int64_t> positions);

  std::span<const std::int32_t> all_words() const;

  /// Of each.
  std::vector<std::int64_t> positions;
  /// Their tokens or their samples' bits, one after the other: i32, on the host.
  Tensor words;
  /// Each position's row in the cache.
  std::vector<std::int32_t> rows;
};

/// The same on a model's device.
class SourceBatch {
 public:
  SourceBatch(const LoadedModel& model, const PackedSources& sources);

  /// Encodes them all in one pass, and hands the result to the batch whose forward will store it.
  void encode_into(Batch& batch) const;

 private:
  const LoadedModel& model_;
  std::vector<Media> media_;
  Batch layout_;
  Tensor rows_;
};

}  // namespace wick
