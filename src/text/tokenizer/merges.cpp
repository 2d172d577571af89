#include "text/tokenizer/merges.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <queue>

#include "core/fail.h"
#include "text/tokenizer/bounds.h"

namespace wick::tokenization {
namespace {

/// Up to here, searching all pairs for each merge beats keeping a queue.
constexpr std::size_t kMaxScannedSymbols = 96;

/// Hands out candidate merges by rank, then by position. A heap of millions misses the cache at
/// every level, so candidates wait in one list per rank, and each list is swept from left to right.
/// Only the few that arise behind the sweep's rank go through a heap.
class MergeQueue {
 public:
  struct Candidate {
    std::uint32_t rank;
    std::int32_t position;

    bool operator>(const Candidate& other) const {
      return rank != other.rank ? rank > other.rank : position > other.position;
    }
  };

  void push(Candidate candidate) {
    if (!sweep_.empty() && candidate.rank <= sweep_rank_) {
      urgent_.push(candidate);
    } else {
      waiting_[candidate.rank].push_back(candidate.position);
    }
  }

  std::optional<Candidate> pop() {
    const bool sweeping = swept_ < sweep_.size();
    if (!urgent_.empty() && (!sweeping || next_in_sweep() > urgent_.top())) {
      const Candidate candidate = urgent_.top();
      urgent_.pop();
      return candidate;
    }
    if (!sweeping && !start_sweep()) return std::nullopt;
    return Candidate{sweep_rank_, sweep_[swept_++]};
  }

 private:
  Candidate next_in_sweep() const { return {sweep_rank_, sweep_[swept_]}; }

  bool start_sweep() {
    if (waiting_.empty()) return false;
    sweep_rank_ = waiting_.begin()->first;
    sweep_ = std::move(waiting_.begin()->second);
    waiting_.erase(waiting_.begin());
    if (!std::ranges::is_sorted(sweep_)) std::ranges::sort(sweep_);
    swept_ = 0;
    return true;
  }

  std::map<std::uint32_t, std::vector<std::int32_t>> waiting_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> urgent_;
  std::vector<std::int32_t> sweep_;
  std::uint32_t sweep_rank_ = 0;
  std::size_t swept_ = 0;
};

template <typename Rules>
std::size_t apply_by_scanning(const Rules& rules, std::span<TokenId> symbols) {
  std::array<Rank, kMaxScannedSymbols> ranks;  // Of each symbol with the next.
  std::size_t pairs = symbols.size() - 1;
  for (std::size_t i = 0; i < pairs; ++i) ranks[i] = rules.rank(symbols[i], symbols[i + 1]);
  while (pairs > 0) {
    const auto best = static_cast<std::size_t>(
        std::min_element(ranks.data(), ranks.data() + pairs) - ranks.data());
    if (ranks[best] == kNoRank) break;
    symbols[best] = rules.merge(symbols[best], symbols[best + 1], ranks[best]);
    for (std::size_t i = best + 1; i < pairs; ++i) {
      symbols[i] = symbols[i + 1];
      ranks[i - 1] = ranks[i];
    }
    --pairs;
    if (best > 0) ranks[best - 1] = rules.rank(symbols[best - 1], symbols[best]);
    if (best < pairs) ranks[best] = rules.rank(symbols[best], symbols[best + 1]);
  }
  return pairs + 1;
}

template <typename Rules>
std::size_t apply_by_queue(const Rules& rules, std::span<TokenId> symbols) {
  // A merged symbol keeps its id in its first cell. Its other cells are negative, and the second
  // and the last hold minus its width, so that neighbours are found with no memory for links.
  const auto count = static_cast<std::int32_t>(symbols.size());
  const auto next = [&](std::int32_t i) {
    return i + 1 < count && symbols[i + 1] < 0 ? i - symbols[i + 1] : i + 1;
  };
  const auto previous = [&](std::int32_t i) { return i + std::min(symbols[i - 1], -1); };
  const auto rank_at = [&](std::int32_t i) {
    return symbols[i] >= 0 && next(i) < count ? rules.rank(symbols[i], symbols[next(i)]) : kNoRank;
  };
  MergeQueue queue;
  const auto offer = [&](std::int32_t i) {
    if (const Rank found = rank_at(i); found != kNoRank) queue.push({found, i});
  };

  for (std::int32_t i = 0; i < count; ++i) offer(i);
  while (const std::optional<MergeQueue::Candidate> candidate = queue.pop()) {
    const std::int32_t left = candidate->position;
    if (rank_at(left) != candidate->rank) continue;  // One of the two has been merged since.
    const std::int32_t right = next(left);
    const std::int32_t end = next(right);
    symbols[left] = rules.merge(symbols[left], symbols[right], candidate->rank);
    symbols[left + 1] = symbols[right] = symbols[end - 1] = left - end;
    if (left > 0) offer(previous(left));
    offer(left);
  }
  const auto dropped = std::ranges::remove_if(symbols, [](TokenId cell) { return cell < 0; });
  return symbols.size() - dropped.size();
}

/// A float's bits, rearranged so that a higher score is a lower rank.
Rank rank_of_score(double score) {
  if (score == kNeverMerged) return kNoRank;
  constexpr double kLargest = std::numeric_limits<float>::max();
  constexpr Rank kSignBit = 1U << 31;
  const auto bits = std::bit_cast<Rank>(static_cast<float>(std::clamp(score, -kLargest, kLargest)));
  return bits > kSignBit ? bits : kSignBit - 1 - (bits & ~kSignBit);
}

}  // namespace

MergeList MergeList::by_score(const Vocabulary& vocabulary, std::span<const double> scores) {
  std::vector<TokenId> ids;
  vocabulary.for_each([&](std::string_view /*token*/, TokenId id) {
    if (scores[id] != kNeverMerged) ids.push_back(id);
  });
  std::ranges::sort(ids, {}, [&](TokenId id) { return std::pair(-scores[id], id); });
  MergeList merges;
  std::vector<std::pair<TokenId, TokenId>> cuts;
  for (const TokenId id : ids) {
    const std::string_view token = vocabulary.token(id);
    cuts.clear();
    for (std::size_t size = 1; size < token.size(); ++size) {
      const TokenId left = vocabulary.find(token.substr(0, size));
      const TokenId right = left != kNone ? vocabulary.find(token.substr(size)) : kNone;
      if (right != kNone) cuts.emplace_back(left, right);
    }
    std::ranges::sort(cuts);
    for (const auto& [left, right] : cuts)
      merges.add(vocabulary.token(left), vocabulary.token(right));
  }
  return merges;
}

bool MergeList::add_line(std::string_view line) {
  if (line.starts_with("#version")) return true;
  if (std::ranges::count(line, ' ') != 1) return false;
  const std::size_t space = line.find(' ');
  add(line.substr(0, space), line.substr(space + 1));
  return true;
}

void MergeList::add(std::string_view left, std::string_view right) {
  if (size() == kMaxMerges) fail("there are more merges than the limit of {}", kMaxMerges);
  for (const std::string_view side : {left, right}) {
    bytes_ += side;
    bounds_.push_back(bytes_.size());
  }
}

MergeTable::MergeTable(const Vocabulary& vocabulary) : edges_(vocabulary.end_id()) {
  vocabulary.for_each([&](std::string_view token, TokenId id) {
    if (token.empty()) return;
    edges_[id] = {static_cast<std::uint8_t>(token.front()),
                  static_cast<std::uint8_t>(token.back())};
  });
}

MergeTable::MergeTable(const Vocabulary& vocabulary, const MergeList& merges,
                       std::string_view prefix)
    : MergeTable(vocabulary) {
  ListedMerges rules{.ranks = IdMap(merges.size())};
  rules.results.reserve(merges.size());
  for (std::size_t i = 0; i < merges.size(); ++i) {
    const std::string_view left = merges.left(i);
    const std::string_view right = merges.right(i);
    const auto id_of = [&](std::string_view token) {
      const TokenId id = vocabulary.find(token);
      if (id == kNone) {
        fail("the merge of {} and {} needs the token {}, which is not in the vocabulary",
             quote(left), quote(right), quote(token));
      }
      return id;
    };
    const TokenId left_id = id_of(left);
    const TokenId right_id = id_of(right);
    if (!right.starts_with(prefix)) {
      fail("the merge of {} and {} lacks the prefix {} on its right side", quote(left),
           quote(right), quote(prefix));
    }
    rules.results.push_back(prefix.empty()
                                ? id_of(merges.joined(i))
                                : id_of(std::string(left).append(right.substr(prefix.size()))));
    rules.ranks.set(IdMap::pair_key(left_id, right_id), static_cast<std::int32_t>(i));
    closable_seams_[seam_between(left_id, right_id)] = true;
  }
  rules_ = std::move(rules);
}

MergeTable::MergeTable(const Vocabulary& vocabulary, std::span<const double> scores)
    : MergeTable(vocabulary) {
  ScoredMerges rules{&vocabulary, std::vector<Rank>(vocabulary.end_id())};
  vocabulary.for_each([&](std::string_view token, TokenId id) {
    if (std::isnan(scores[id])) fail("the score of the token {} is not a number", quote(token));
    rules.ranks[id] = rank_of_score(scores[id]);
    for (std::size_t i = 1; i < token.size(); ++i) {
      closable_seams_[seam(token[i - 1], token[i])] = true;
    }
  });
  rules_ = std::move(rules);
}

std::size_t MergeTable::apply(std::span<TokenId> symbols) const {
  std::size_t kept = 0;
  for (std::size_t begin = 0, end = 1; begin < symbols.size(); begin = end++) {
    while (end < symbols.size() && closable_seams_[seam_between(symbols[end - 1], symbols[end])])
      ++end;
    const std::span part = symbols.subspan(begin, end - begin);
    const auto merge = [&](const auto& rules) {
      return part.size() <= kMaxScannedSymbols ? apply_by_scanning(rules, part)
                                               : apply_by_queue(rules, part);
    };
    const std::size_t size = std::visit(merge, rules_);
    for (const TokenId id : part.first(size)) symbols[kept++] = id;
  }
  return kept;
}

}  // namespace wick::tokenization
