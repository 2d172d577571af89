#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// The merges of a BPE model as a file lists them, the first to apply first.
class MergeList {
 public:
  void add(std::string_view left, std::string_view right);

  std::size_t size() const { return bounds_.size() / 2; }
  std::string_view left(std::size_t rank) const { return between(2 * rank, 2 * rank + 1); }
  std::string_view right(std::size_t rank) const { return between(2 * rank + 1, 2 * rank + 2); }
  std::string_view joined(std::size_t rank) const { return between(2 * rank, 2 * rank + 2); }

 private:
  std::string_view between(std::size_t first, std::size_t last) const {
    return {bytes_.data() + bounds_[first], bounds_[last] - bounds_[first]};
  }

  std::string bytes_;
  std::vector<std::size_t> bounds_{0};
};

/// Applies merges: always the pair of the lowest rank, and of those the leftmost.
class MergeTable {
 public:
  /// `prefix` marks a token that continues a word. A merge drops it from its right side.
  MergeTable(const Vocabulary& vocabulary, const MergeList& merges, std::string_view prefix);

  /// Merges a word's symbols in place, in about linear time, and returns how many are left.
  std::size_t apply(std::span<TokenId> symbols) const;

 private:
  using Rank = std::uint32_t;
  static constexpr auto kNoRank = static_cast<Rank>(kNone);

  struct Edges {
    std::uint8_t first_byte;
    std::uint8_t last_byte;
  };

  Rank rank(TokenId left, TokenId right) const {
    return static_cast<Rank>(ranks_.find(IdMap::pair_key(left, right)));
  }

  /// The two bytes that meet where `left` touches `right`.
  std::size_t seam(TokenId left, TokenId right) const {
    return std::size_t{edges_[left].last_byte} << 8 | edges_[right].first_byte;
  }

  std::size_t apply_by_scanning(std::span<TokenId> symbols) const;
  std::size_t apply_by_queue(std::span<TokenId> symbols) const;

  IdMap ranks_;
  std::vector<TokenId> results_;  // By rank.
  std::vector<Edges> edges_;      // By id.
  /// The seams that some merge closes. At any other, a word falls into independent parts.
  std::bitset<1 << 16> closable_seams_;
};

}  // namespace wick::tokenization
