#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "wick/tensor.h"

namespace wick {

/// The tokens of several sequences, packed without padding. All tensors are i32 and on the model's
/// device, so that a recorded step can be replayed on new contents.
struct Batch {
  /// Where the keys and values of one group of layers lie in a KvCache.
  struct Paging {
    /// [tokens]: page × page size + offset, or -1 to store nothing.
    Tensor cache_rows;
    /// [sequences, pages]. Entries past a sequence's length or behind its window are not read.
    Tensor block_table;
  };

  /// Whole sequences, for a forward without a cache.
  static Batch pack(std::span<const std::vector<std::int32_t>> sequences, Device device);

  /// [tokens].
  Tensor ids;
  Tensor positions;
  /// [sequences + 1]: sequence b owns tokens [offsets[b], offsets[b + 1]).
  Tensor query_offsets;
  /// No sequence has more tokens in this batch.
  std::int64_t max_queries = 0;

  // Only with a cache.

  /// [sequences]: their lengths, these tokens included.
  Tensor key_lengths;
  /// One for each of the cache's groups.
  std::vector<Paging> paging;
  /// Whether each sequence brings just its newest token, and all here but the ids was uploaded.
  bool is_decode_step = false;

  // Only for LongRoPE and dynamic rope.

  /// [tokens]: the length of each token's sequence, with the chunks of it that are still to come.
  Tensor sequence_lengths;
};

}  // namespace wick
