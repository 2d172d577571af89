#include "engine/ngram_lookup.h"

#include <algorithm>
#include <bit>

namespace wick {
namespace {

constexpr std::int64_t kShortestMatch = 2;
/// A match of this length is followed until it breaks, without looking for a better one.
constexpr std::int64_t kLongMatch = 33;
/// With that, it bounds the work for a token in a text that repeats itself.
constexpr int kMostCandidates = 32;
/// About how many guesses a hit rate remembers.
constexpr double kMemory = 12;

std::size_t length_class(std::int64_t length) {
  return std::bit_width(static_cast<std::uint64_t>(std::min(length, kLongMatch) - 1)) - 1;
}

std::uint64_t hash_of(std::span<const TokenId> pair) {
  const auto both = static_cast<std::uint64_t>(pair[0]) << 32 | static_cast<std::uint32_t>(pair[1]);
  return both * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

NgramLookup::NgramLookup(std::span<const TokenId> prompt)
    : latest_(std::bit_ceil(prompt.size() + 1024)) {
  for (std::size_t size = 1; size <= prompt.size(); ++size) index(prompt.first(size));
}

void NgramLookup::index(std::span<const TokenId> tokens) {
  std::int32_t& earlier = earlier_.emplace_back(0);
  if (std::ssize(tokens) < kShortestMatch) return;
  std::int32_t& latest = latest_[hash_of(tokens.last(kShortestMatch)) & (latest_.size() - 1)];
  earlier = latest;
  latest = static_cast<std::int32_t>(tokens.size());
}

/// Of equally long ones, the one that is being followed, and else the latest.
NgramLookup::Match NgramLookup::longest_match(std::span<const TokenId> tokens) const {
  Match best = match_;
  std::int64_t end = earlier_.back();
  for (int tried = 0; tried < kMostCandidates && end > 0 && best.length < kLongMatch; ++tried) {
    const std::span before = tokens.first(end).last(std::min(end, kLongMatch));
    const std::int64_t length =
        std::mismatch(before.rbegin(), before.rend(), tokens.rbegin()).first - before.rbegin();
    if (length >= kShortestMatch && length > best.length) best = {end, length};
    end = earlier_[end];
  }
  return best;
}

void NgramLookup::follow(std::span<const TokenId> tokens) {
  if (match_.length > 0) {
    const bool is_hit = tokens[match_.end] == tokens.back();
    double& rate = hit_rates_[length_class(match_.length)];
    rate += ((is_hit ? 1 : 0) - rate) / kMemory;
    match_ = is_hit ? Match{match_.end + 1, match_.length + 1} : Match{};
  }
  index(tokens);
  match_ = longest_match(tokens);
}

std::vector<NgramLookup::Guess> NgramLookup::guess(std::span<const TokenId> tokens,
                                                   std::int64_t most) const {
  std::vector<Guess> guesses;
  // A match that reaches the end goes on with its own guesses.
  const std::span period = tokens.subspan(match_.end);
  double chance = 1;
  for (std::int64_t i = 0; match_.length > 0 && i < most; ++i) {
    chance *= hit_rates_[length_class(match_.length + i)];
    guesses.push_back({period[i % std::ssize(period)], chance});
  }
  return guesses;
}

}  // namespace wick
