#pragma once

#include <cstdint>
#include <vector>

#include "ops/attention_variants.h"

// The lengths that the attention sweeps try, and where their rows are stored.
namespace wick::test {

using Counts = std::vector<std::int64_t>;

struct Length {
  std::int64_t queries;
  std::int64_t keys;
};
using Batch = std::vector<Length>;

/// Lengths of 0 and 1, decoding, and prompts that end around the edges of tiles.
std::vector<Batch> draw_batches(Random& random);
/// A few queries and thousands of keys.
std::vector<Batch> draw_long_batches(Random& random);
/// Where a variant has no way to give each sequence its own length, all take the first one's.
Batch fit(Batch batch, const AttentionVariant& variant);

Array integers(const Counts& values);

/// Where the rows of the sequences go in a tensor.
struct Arrangement {
  /// The dimensions before the heads.
  Shape leading;
  /// For each sequence, the place of each of its rows.
  std::vector<Counts> places;
  /// The offsets or the block table.
  Array index;
  /// The most rows that the shapes allow a sequence.
  std::int64_t capacity = 0;
};

/// Fixed or packed, with `spare` unused rows after each sequence.
Arrangement in_order(const Counts& lengths, bool packed, std::int64_t spare);
/// In shuffled pages. The table's unused entries are -1, or name a page that is unused.
Arrangement in_pages(Random& random, const Counts& lengths, const AttentionVariant& variant);

}  // namespace wick::test
