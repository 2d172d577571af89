#pragma once

#include <bitset>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/merge_rules.h"
#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// The score of a token that no merge makes, such as a special one.
inline constexpr double kNeverMerged = -std::numeric_limits<double>::infinity();

/// The merges of a BPE model as a file lists them, the first to apply first.
class MergeList {
 public:
  /// The merges that `scores` imply: each cut of each token into two others, by the token's score.
  static MergeList by_score(const Vocabulary& vocabulary, std::span<const double> scores);

  void add(std::string_view left, std::string_view right);
  /// Adds "left right", and passes over a "#version" header. Returns false for any other line.
  [[nodiscard]] bool add_line(std::string_view line);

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
  /// As SentencePiece does: any two tokens that spell a third merge, the highest score first.
  /// `scores` has one for each id, and `vocabulary` has to outlive the table.
  MergeTable(const Vocabulary& vocabulary, std::span<const double> scores);

  /// Merges a word's symbols in place, in about linear time, and returns how many are left.
  std::size_t apply(std::span<TokenId> symbols) const;

 private:
  struct Edges {
    std::uint8_t first_byte;
    std::uint8_t last_byte;
  };

  explicit MergeTable(const Vocabulary& vocabulary);

  static std::size_t seam(std::uint8_t before, std::uint8_t after) {
    return std::size_t{before} << 8 | after;
  }

  /// The two bytes that meet where `left` touches `right`.
  std::size_t seam_between(TokenId left, TokenId right) const {
    return seam(edges_[left].last_byte, edges_[right].first_byte);
  }

  std::variant<ListedMerges, ScoredMerges> rules_;
  std::vector<Edges> edges_;  // By id.
  /// The seams that some merge closes. At any other, a word falls into independent parts.
  std::bitset<1 << 16> closable_seams_;
};

}  // namespace wick::tokenization
