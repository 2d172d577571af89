#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "ops/attention_reference.h"
#include "ops/attention_variants.h"
#include "ops/cases.h"
#include "ops/composed.h"

namespace wick::test {
namespace {

using enum AttentionVariant::Feature;
using Sequence = reference::Attention::Sequence;
using Counts = std::vector<std::int64_t>;

constexpr double kUnused = std::numeric_limits<double>::quiet_NaN();

struct Length {
  std::int64_t queries;
  std::int64_t keys;
};
using Batch = std::vector<Length>;

/// A length at the edge of a tile, or one off.
std::int64_t near_edge(Random& random, std::int64_t largest = 256) {
  constexpr std::array<std::int64_t, 10> kEdges = {16, 32, 64, 80, 96, 112, 128, 176, 192, 256};
  const std::int64_t edge =
      random.pick(std::span(kEdges.begin(), std::ranges::upper_bound(kEdges, largest)));
  return edge + random.between(-1, 1);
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

/// Where a variant has no way to give each sequence its own length, all take the first one's.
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

/// In shuffled pages. The table's unused entries are -1, or name a page that is unused.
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

/// One batch of one variant: the problem as the reference sees it, and as wick does.
class AttentionCase {
 public:
  AttentionCase(Trials& trials, const AttentionVariant& variant, Batch batch)
      : trials_(trials), random_(trials.random()), variant_(variant), batch_(std::move(batch)) {
    draw_scores();
  }

  std::string title() const {
    std::string text = "queries x keys";
    for (const Length& length : batch_) text += fmt::format(" {}x{}", length.queries, length.keys);
    return text + fmt::format(", window {} {}", problem_.window_left, problem_.window_right);
  }

  void run() {
    draw_sequences();
    const Tensor q = place_rows("q", &Sequence::q, arrange_queries());
    const Arrangement keys = arrange_keys();
    const Tensor k = place_rows("k", &Sequence::k, keys);
    const Tensor v = place_rows("v", &Sequence::v, keys);
    draw_biases();
    if (variant_.has(kBoolMask | kAddedMask | kF32Mask)) draw_mask(keys.capacity);
    if (variant_.has(kLogSumExp)) options_.log_sum_exp = &log_sum_exp_;

    const Tensor out = attention(q, k, v, options_);
    if (!trials_.checks_values()) return;
    reference::Attended expected = reference::attend(problem_);
    expected.out.shape = q.shape();
    expected.out.shape[q.dim() - 1] = variant_.value_dim;
    expected.log_sum_exp.shape = q.shape();
    expected.log_sum_exp.shape.erase(q.dim() - 1);
    expect("", out, expected);
    trials_.expect("repeated out", attention(q, k, v, options_), exactly(fetch(out)));
    if (trials_.checks_composed())
      expect("composed ", composed::attention(q, k, v, options_), expected);
  }

 private:
  void expect(const std::string& label, const Tensor& out, const reference::Attended& expected) {
    trials_.expect(label + "out", out, expected.out);
    if (!variant_.has(kLogSumExp)) return;
    trials_.expect(label + "log_sum_exp, heads last", log_sum_exp_.transpose(-2, -1),
                   expected.log_sum_exp);
  }

  Counts lengths(std::int64_t Length::* member) const {
    Counts counts;
    for (const Length& length : batch_) counts.push_back(length.*member);
    return counts;
  }

  void draw_scores() {
    constexpr std::array<std::int64_t, 8> kWindows = {0, 1, 7, 31, 64, 100, 129, 500};
    options_.causal = variant_.has(kCausal);
    if (variant_.has(kWindowLeft)) options_.window_left = random_.pick(kWindows);
    if (variant_.has(kWindowRight)) options_.window_right = random_.pick(kWindows);
    if (variant_.has(kScale)) options_.scale = 0.11F;
    if (variant_.has(kSoftcap)) options_.softcap = 5;
    problem_.scale = options_.scale.value_or(1 / std::sqrt(static_cast<float>(variant_.dim)));
    problem_.window_left = options_.window_left;
    problem_.window_right = options_.causal ? 0 : options_.window_right;
    problem_.softcap = options_.softcap;
  }

  void draw_sequences() {
    // Large queries give a peaked softmax, whose running maximum keeps changing.
    const double deviation = random_.one_in(2) ? 1 : 3;
    for (const Length& length : batch_) {
      problem_.sequences.push_back(
          {random_.normal({length.queries, variant_.heads, variant_.dim}, variant_.dtype,
                          deviation),
           random_.normal({length.keys, variant_.kv_heads, variant_.dim}, variant_.dtype),
           random_.normal({length.keys, variant_.kv_heads, variant_.value_dim}, variant_.dtype)});
    }
  }

  Arrangement arrange_queries() {
    const Counts counts = lengths(&Length::queries);
    Arrangement arrangement = in_order(counts, variant_.has(kPackedQueries), 0);
    mask_rows_ = arrangement.capacity;
    if (variant_.has(kPackedQueries)) {
      options_.query_offsets = trials_.place("query_offsets", arrangement.index);
      if (!random_.one_in(4)) options_.max_queries = mask_rows_ = std::ranges::max(counts);
      trials_.note(fmt::format("max_queries: {}", options_.max_queries));
    }
    return arrangement;
  }

  Arrangement arrange_keys() {
    const Counts counts = lengths(&Length::keys);
    const bool paged = variant_.page_size > 0;
    if (Array given = integers(counts); paged || variant_.has(kKeyLengths)) {
      options_.key_lengths = trials_.place("key_lengths", given);
    }
    const std::int64_t spare = variant_.has(kKeyLengths) ? random_.between(0, 70) : 0;
    Arrangement arrangement = paged ? in_pages(random_, counts, variant_)
                                    : in_order(counts, variant_.has(kPackedKeys), spare);
    if (paged) {
      const Layout layout =
          variant_.has(kTransposedTable) ? Layout::transposed : Layout::contiguous;
      options_.block_table = trials_.place("block_table", arrangement.index, layout);
    } else if (variant_.has(kPackedKeys)) {
      options_.key_offsets = trials_.place("key_offsets", arrangement.index);
    }
    return arrangement;
  }

  Tensor place_rows(std::string_view name, Array Sequence::* member,
                    const Arrangement& arrangement) {
    const Shape& first = (problem_.sequences[0].*member).shape;
    const std::int64_t width = first[1] * first[2];
    Shape shape = arrangement.leading;
    shape.push_back(first[1]);
    shape.push_back(first[2]);
    Array all = constant_array(shape, variant_.dtype, kUnused);
    for (std::size_t b = 0; b < batch_.size(); ++b) {
      const Counts& places = arrangement.places[b];
      for (std::int64_t row = 0; row < std::ssize(places); ++row) {
        std::copy_n(&(problem_.sequences[b].*member).values[row * width], width,
                    &all.values[places[row] * width]);
      }
    }
    return trials_.place(name, all, variant_.layout);
  }

  void draw_biases() {
    const Shape each = {std::ssize(batch_), variant_.heads};
    if (variant_.has(kAlibi)) {
      Array slopes =
          random_.normal(random_.one_in(2) ? each : Shape{variant_.heads}, DType::f32, 0.02, 0.07);
      options_.alibi_slopes = trials_.place("alibi_slopes", slopes);
      problem_.alibi_slopes = broadcast_array(slopes, each);
    }
    if (variant_.has(kSinks)) {
      problem_.sinks = random_.normal({variant_.heads}, DType::f32, 2, 2);
      options_.sinks = trials_.place("sinks", *problem_.sinks);
    }
  }

  /// Broadcast along some dimensions. A quarter of the scores are masked, and a few whole rows.
  void draw_mask(std::int64_t keys) {
    Shape shape = {std::ssize(batch_), variant_.heads, mask_rows_, keys};
    for (int d = 0; d < 3; ++d) {
      if (random_.one_in(3)) shape[d] = 1;
    }
    const DType dtype = variant_.has(kBoolMask)  ? DType::boolean
                        : variant_.has(kF32Mask) ? DType::f32
                                                 : variant_.dtype;
    Array mask =
        dtype == DType::boolean ? constant_array(shape, dtype, 1) : random_.normal(shape, dtype);
    for (std::int64_t i = 0; i < std::ssize(mask.values); ++i) {
      if (i / keys % 11 != 2 && !random_.one_in(4)) continue;
      mask.values[i] = dtype == DType::boolean ? 0 : -std::numeric_limits<double>::infinity();
    }
    options_.mask =
        trials_.place("mask", mask, random_.one_in(4) ? Layout::transposed : Layout::contiguous);
    problem_.mask = std::move(mask);
  }

  Trials& trials_;
  Random& random_;
  const AttentionVariant& variant_;
  Batch batch_;
  reference::Attention problem_;
  AttentionOptions options_;
  Tensor log_sum_exp_;
  std::int64_t mask_rows_ = 0;
};

void sweep(Trials& trials, const AttentionVariant& variant, bool decodes_when_small) {
  const Batch small = decodes_when_small ? Batch{{1, 300}, {1, 17}} : Batch{{37, 70}, {3, 19}};
  for (const Batch& batch :
       trials.small() ? std::vector<Batch>{small} : draw_batches(trials.random())) {
    AttentionCase one(trials, variant, fit(batch, variant));
    trials.attempt(one.title(), [&] { one.run(); });
  }
}

}  // namespace

std::vector<Suite> attention_suites() {
  std::vector<Suite> suites;
  for (const AttentionVariant& variant : attention_variants()) {
    const bool decodes = suites.size() % 3 == 1;
    suites.push_back({variant.name(), [=](Trials& trials) { sweep(trials, variant, decodes); }});
  }
  return suites;
}

}  // namespace wick::test
