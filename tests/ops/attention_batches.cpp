#include "ops/attention_batches.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"

namespace wick::test {
namespace {

using enum AttentionVariant::Feature;

/// A length at the edge of a tile, or one off.
std::int64_t near_edge(Random& random, std::int64_t largest = 256) {
  constexpr std::array<std::int64_t, 10> kEdges = {16, 32, 64, 80, 96, 112, 128, 176, 192, 256};
  const std::int64_t edge =
      random.pick(std::span(kEdges.begin(), std::ranges::upper_bound(kEdges, largest)));
  return edge + random.between(-1, 1);
}

}  // namespace

std::vector<Batch> draw_long_batches(Random& random) {
  return {
      {{1, random.between(6000, 9000)}},
      {{random.between(2, 4), random.between(2000, 5000)}},
      {{1, random.between(2000, 5000)}, {2, near_edge(random)}, {1, random.between(1000, 2000)}}};
}

std::vector<Batch> draw_batches(Random& random) {
  const std::int64_t square = near_edge(random);
  const std::int64_t prefix = near_edge(random, 128);
  return {
      {{1, 1}, {0, 5}, {3, 0}, {2, 1}},
      {{3, 0}, {1, 2}, {0, 0}},
      // Decoding.
      {{1, random.between(1000, 4100)}},
      {{1, near_edge(random)},
       {1, 0},
       {1, random.between(300, 700)},
       {1, 1},
       {1, near_edge(random)}},
      {{random.between(2, 4), random.between(300, 1500)},
       {random.between(1, 4), near_edge(random)}},
      // Prompts: whole, after a cached part, with more queries than keys, and beside decoding.
      {{square, square}},
      {{near_edge(random, 64), random.between(300, 600)}},
      {{prefix + near_edge(random, 64), prefix}},
      {{near_edge(random, 96), near_edge(random)},
       {1, near_edge(random)},
       {random.between(5, 15), near_edge(random, 64)}},
  };
}

Batch fit(Batch batch, const AttentionVariant& variant) {
  for (Length& length : batch) {
    if (!variant.has(kPackedQueries)) length.queries = batch[0].queries;
    if (!variant.has(kPackedKeys | kKeyLengths) && variant.page_size == 0)
      length.keys = batch[0].keys;
  }
  return batch;
}

Array integers(const Counts& values) {
  return {{std::ssize(values)}, DType::i32, {values.begin(), values.end()}};
}

Arrangement in_order(const Counts& lengths, bool packed, std::int64_t spare) {
  const std::int64_t longest = std::ranges::max(lengths) + spare;
  Arrangement result;
  Counts offsets = {0};
  for (const std::int64_t length : lengths) {
    Counts& places = result.places.emplace_back();
    for (std::int64_t row = 0; row < length; ++row) places.push_back(offsets.back() + row);
    offsets.push_back(offsets.back() + (packed ? length + spare : longest));
  }
  result.leading = packed ? Shape{offsets.back()} : Shape{std::ssize(lengths), longest};
  result.index = integers(offsets);
  result.capacity = packed ? offsets.back() : longest;
  return result;
}

Arrangement in_pages(Random& random, const Counts& lengths, const AttentionVariant& variant) {
  const std::int64_t size = variant.page_size;
  const std::int64_t columns = ceil_div(std::ranges::max(lengths), size) + random.between(0, 3);
  std::int64_t pages = 1;
  for (const std::int64_t length : lengths) pages += ceil_div(length, size);
  Counts free = random.permutation(pages);
  const double unused = variant.has(kTransposedTable) ? -1 : static_cast<double>(free.front());
  Arrangement result{.leading = {pages, size},
                     .index = constant_array({std::ssize(lengths), columns}, DType::i32, unused),
                     .capacity = columns * size};
  for (std::int64_t b = 0; b < std::ssize(lengths); ++b) {
    Counts& places = result.places.emplace_back();
    for (std::int64_t first = 0; first < lengths[b]; first += size, free.pop_back()) {
      result.index.values[b * columns + first / size] = static_cast<double>(free.back());
      for (std::int64_t row = 0; row < std::min(size, lengths[b] - first); ++row)
        places.push_back(free.back() * size + row);
    }
  }
  return result;
}

}  // namespace wick::test
