#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/composed.h"

namespace wick::test {
namespace {

struct IndexerForm {
  DType dtype;
  std::int64_t heads, dim, page_size, budget, group;
  bool is_weighted;
};

/// Small integers, so that scores are exact, and many are equal.
Array small_integers(Random& random, const Shape& shape, DType dtype) {
  Array x = random.normal(shape, dtype);
  for (double& value : x.values) value = std::round(value);
  return x;
}

/// Of a query that sees keys with these scores.
std::vector<std::int64_t> chosen_by(const std::vector<double>& scores, const IndexerForm& form) {
  const std::int64_t whole = std::ssize(scores) / form.group;
  const auto score_of = [&](std::int64_t group) { return scores[(group + 1) * form.group - 1]; };
  std::vector<std::int64_t> positions;
  for (std::int64_t position = 0; position < std::ssize(scores); ++position) {
    const std::int64_t own = position / form.group;
    std::int64_t better = 0;
    for (std::int64_t other = 0; own < whole && other < whole; ++other)
      better += std::pair(-score_of(other), other) < std::pair(-score_of(own), own) ? 1 : 0;
    if (better < form.budget / form.group) positions.push_back(position);
  }
  return positions;
}

/// Each sequence is a pair: its keys, and how many of the last have queries.
void check_indexer(Trials& trials, const IndexerForm& form,
                   const std::vector<std::pair<int, int>>& sequences) {
  const std::int64_t pages_each = std::ranges::max(sequences).first / form.page_size + 1;
  Array table{{std::ssize(sequences), pages_each}, DType::i32};
  for (const std::int64_t page : trials.random().permutation(table.shape.numel()))
    table.values.push_back(static_cast<double>(page));
  Array offsets{{std::ssize(sequences) + 1}, DType::i32, {0}};
  Array positions{{0}, DType::i32};
  std::vector<std::int64_t> owners;
  for (const auto& [length, queries] : sequences) {
    for (int i = length - queries; i < length; ++i) positions.values.push_back(i);
    owners.resize(positions.values.size(), std::ssize(offsets.values) - 1);
    offsets.values.push_back(offsets.values.back() + queries);
  }
  const std::int64_t tokens = positions.shape[0] = std::ssize(owners);
  Array q = small_integers(trials.random(), {tokens, form.heads, form.dim}, form.dtype);
  Array keys =
      small_integers(trials.random(), {table.shape.numel(), form.page_size, form.dim}, form.dtype);
  Array weights = form.is_weighted
                      ? small_integers(trials.random(), {tokens, form.heads}, DType::f32)
                      : constant_array({tokens, form.heads}, DType::f32, 1);

  Expected chosen{{tokens, form.budget + form.group - 1}, DType::i32};
  Expected counts{{tokens}, DType::i32};
  for (std::int64_t token = 0; token < tokens && trials.checks_values(); ++token) {
    std::vector<double> scores(static_cast<std::size_t>(positions.values[token]) + 1);
    for (std::int64_t at = 0; at < std::ssize(scores); ++at) {
      const auto page =
          static_cast<std::int64_t>(table.values[owners[token] * pages_each + at / form.page_size]);
      const double* key = &keys.values[(page * form.page_size + at % form.page_size) * form.dim];
      for (std::int64_t i = token * form.heads; i < (token + 1) * form.heads; ++i) {
        scores[at] +=
            weights.values[i] *
            std::max(std::inner_product(key, key + form.dim, &q.values[i * form.dim], 0.0), 0.0);
      }
    }
    const std::vector<std::int64_t> own = chosen_by(scores, form);
    for (const std::int64_t position : own)
      chosen.elements.push_back({static_cast<double>(position)});
    chosen.elements.resize((token + 1) * chosen.shape[1]);
    counts.elements.push_back({static_cast<double>(own.size())});
  }

  const Tensor queries = trials.place("q", q, Layout::stepped);
  const Tensor pages = trials.place("keys", keys);
  const fast::IndexerOptions options{
      .query_offsets = trials.place("offsets", offsets),
      .max_queries = std::ranges::max(sequences, {}, &std::pair<int, int>::second).second,
      .block_table = trials.place("table", table, Layout::stepped),
      .positions = trials.place("positions", positions),
      .head_weights = form.is_weighted ? trials.place("weights", weights) : Tensor(),
      .budget = form.budget,
      .group = form.group};
  const auto expect = [&](std::string_view name, const fast::ChosenKeys& found) {
    trials.expect(fmt::format("{} positions", name), found.positions, chosen);
    trials.expect(fmt::format("{} counts", name), found.counts, counts);
  };
  expect("fused", fast::choose_keys(queries, pages, options));
  if (trials.checks_composed()) expect("composed", composed::choose_keys(queries, pages, options));
}

}  // namespace

std::vector<Suite> indexer_suites() {
  std::vector<Suite> suites;
  for (const IndexerForm& form : {IndexerForm{DType::f32, 3, 5, 16, 20, 1, true},
                                  {DType::bf16, 17, 16, 32, 24, 4, false},
                                  {DType::f16, 1, 8, 1, 300, 3, true},
                                  {DType::bf16, 20, 128, 64, 100, 1, true},
                                  {DType::f16, 4, 32, 16, 32, 2, false}}) {
    suites.push_back({fmt::format("{}_{}_in_groups_of_{}", form.dtype, form.budget, form.group),
                      [form](Trials& trials) {
                        trials.attempt("choose_keys, decoding", [&] {
                          check_indexer(trials, form, {{1100, 1}, {1, 1}, {83, 1}});
                        });
                        trials.attempt("choose_keys, prompts", [&] {
                          check_indexer(trials, form, {{40, 40}, {9, 0}, {150, 7}});
                        });
                      }});
  }
  return suites;
}

}  // namespace wick::test
