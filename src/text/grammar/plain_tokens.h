#pragma once

#include <deque>
#include <span>
#include <tuple>
#include <variant>

#include "text/grammar/open_string.h"
#include "text/grammar/token_index.h"

namespace wick::grammar {

/// Finds the plain tokens that may continue a string. They cannot end it, so nothing else matters.
class PlainTokens {
 public:
  explicit PlainTokens(const TokenIndex& index)
      : index_(index), found_(index.size()), short_enough_(index.size()) {}

  /// Adds those that continue `string`. Its rule has to outlive this.
  void add(const OpenString& string, TokenMask& mask);
  /// How many nodes of the trie have been visited.
  std::int64_t steps() const { return steps_; }

 private:
  /// A place in a string's rule, or the characters that tokens are to be made of.
  using Key = std::variant<std::tuple<const StringRule*, StateId, std::int32_t>, CharSet>;

  /// The results of these last until the next call.
  const TokenMask& made_of(std::span<const Automaton::Edge> edges);
  const TokenMask& recall_or_find(const Key& key, const OpenString& string);
  const TokenMask& find(const OpenString& string);
  void walk(const OpenString& string, std::span<const TokenTrie::Node> nodes, StateId state,
            std::int32_t count);

  const TokenIndex& index_;
  TokenMask found_;
  TokenMask short_enough_;
  /// The latest results that took long.
  std::deque<std::pair<Key, TokenMask>> cache_;
  std::int64_t steps_ = 0;
};

}  // namespace wick::grammar
