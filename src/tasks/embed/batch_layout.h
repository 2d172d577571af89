#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/embed/network.h"

namespace wick {

/// The sizes of a batch, padding included.
struct BatchShape {
  static BatchShape of(std::span<const EmbeddingModel::Input> inputs);

  bool operator==(const BatchShape&) const = default;
  bool holds(const BatchShape& other) const {
    return tokens >= other.tokens && sequences >= other.sequences && longest >= other.longest;
  }

  std::int64_t tokens = 0;
  std::int64_t sequences = 0;
  std::int64_t longest = 0;
};

/// Where all that a batch tells the device lies in one buffer of i32, so that it takes one upload.
class BatchLayout {
 public:
  struct Views {
    Batch batch;
    /// [tokens].
    Tensor segments;
    /// [sequences + 1] and [sequences]: the rows that are pooled.
    Tensor pool_starts, pool_counts;
  };

  explicit BatchLayout(const BatchShape& shape) : shape_(shape) {}

  std::int64_t size() const { return start_of(kFields); }
  /// Pads with tokens that belong to no sequence, and with sequences that have no tokens.
  std::vector<std::int32_t> pack(std::span<const EmbeddingModel::Input> inputs,
                                 const EmbeddingNetwork& network) const;
  Views view(const Tensor& buffer) const;

 private:
  enum Field : std::uint8_t {
    kIds,
    kPositions,
    kSegments,
    kLengths,
    kOffsets,
    kPoolStarts,
    kPoolCounts,
    kFields
  };

  std::int64_t size_of(int field) const;
  std::int64_t start_of(int field) const;

  BatchShape shape_;
};

}  // namespace wick
