#include "tasks/transcribe/word_aligner.h"

#include <algorithm>
#include <limits>
#include <span>

#include "core/fail.h"
#include "tasks/checkpoint.h"
#include "wick/ops.h"

namespace wick {
namespace {

std::set<whisper::Head> read_alignment_heads(const Config& json,
                                             const whisper::Config::Stack& decoder) {
  constexpr std::string_view kKey = "alignment_heads";
  const Config pairs = json.list(kKey);
  if (pairs.empty()) json.refuse(kKey, "is missing; copy it from the original model");
  std::set<whisper::Head> heads;
  for (const std::string& key : pairs.keys()) {
    const Config pair = pairs.list(key);
    heads.insert(
        {pair.integer("0", {0, decoder.layers - 1}), pair.integer("1", {0, decoder.heads - 1})});
  }
  return heads;
}

/// Over the tokens. A position that all of them weigh alike tells nothing, and gives zeros.
Tensor standardized(const Tensor& weights) {
  const Tensor centred = weights - mean(weights, 0);
  const Tensor deviation = sqrt(mean(centred * centred, 0));
  return where(gt(deviation, 0), centred / deviation, 0);
}

/// Adds to each total the median of the `width` values around it, with the row's ends mirrored.
void add_medians(std::span<const float> row, std::int64_t width, std::span<float> totals) {
  const std::int64_t last = std::ssize(row) - 1;
  const std::int64_t reach = width / 2 <= last ? width / 2 : 0;
  std::vector<float> around(2 * reach + 1);
  for (std::int64_t at = 0; at <= last; ++at) {
    for (std::int64_t i = -reach; i <= reach; ++i) {
      around[i + reach] = row[last - std::abs(last - std::abs(at + i))];
    }
    std::ranges::nth_element(around, around.begin() + reach);
    totals[at] += around[reach];
  }
}

/// Of all paths that go right, down or both from one corner to the other, takes that with the
/// highest sum, and gives the column at which it enters each row.
std::vector<std::int64_t> warp(std::span<const float> scores, std::int64_t rows,
                               std::int64_t columns) {
  // The best sums up to each cell, with a row and a column before the first.
  std::vector<float> sums((rows + 1) * (columns + 1), -std::numeric_limits<float>::infinity());
  const auto sum = [&](std::int64_t row, std::int64_t column) -> float& {
    return sums[(row + 1) * (columns + 1) + column + 1];
  };
  sum(-1, -1) = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      sum(row, column) =
          scores[row * columns + column] +
          std::max({sum(row - 1, column - 1), sum(row - 1, column), sum(row, column - 1)});
    }
  }
  std::vector<std::int64_t> entries(rows);
  for (std::int64_t row = rows - 1, column = columns - 1; row > 0 && column > 0;) {
    const float diagonal = sum(row - 1, column - 1);
    const float above = sum(row - 1, column);
    const float left = sum(row, column - 1);
    const bool came_straight_down = above > std::max(diagonal, left);
    if (came_straight_down || diagonal > left) entries[row--] = column;
    if (!came_straight_down) --column;
  }
  return entries;
}

}  // namespace

WordAligner::WordAligner(ModelSource& source, const whisper::Config& config) {
  const Config model = open_config(source);
  const auto file = source.find("generation_config.json");
  const Config generation = file ? Config::open(*file) : model;
  try {
    heads_ = read_alignment_heads(generation, config.decoder);
    filter_width_ = model.integer("median_filter_width", {1, 99}, 7);
  } catch (const Error& error) {
    fault_ = error.what();
  }
}

void WordAligner::check() const {
  if (!fault_.empty()) fail("{}; words cannot be timed without that", fault_);
}

std::vector<std::int64_t> WordAligner::token_starts(const SpeechEngine::Window& window,
                                                    std::vector<TokenId> prompt, const Draft& draft,
                                                    std::int64_t samples) const {
  // A token's row listens for the next token. The last one of a full context was never read.
  const std::int64_t prompt_size = std::ssize(prompt);
  const std::int64_t rows = std::ssize(draft.tokens) - (draft.has_ended ? 0 : 1);
  const std::int64_t columns = std::max<std::int64_t>(samples / whisper::kSamplesPerTick, 1);
  prompt.insert(prompt.end(), draft.tokens.begin(), draft.tokens.begin() + rows);

  std::vector<float> scores(rows * columns);
  for (const Tensor& head : window.attention_weights(prompt, heads_)) {
    const auto values =
        standardized(head.narrow(0, prompt_size, rows).narrow(1, 0, columns)).to_vector<float>();
    for (std::int64_t at = 0; at < rows * columns; at += columns) {
      add_medians(std::span(values).subspan(at, columns), filter_width_,
                  std::span(scores).subspan(at, columns));
    }
  }

  std::vector<std::int64_t> starts = {0};
  for (const std::int64_t tick : warp(scores, rows, columns))
    starts.push_back(tick * whisper::kSamplesPerTick);
  if (!draft.has_ended) starts.push_back(starts.back());
  return starts;
}

}  // namespace wick
