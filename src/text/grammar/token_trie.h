#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "wick/tokenizer.h"

namespace wick::grammar {

/// Tokens by their texts. Nodes lie level by level, so a node's children are adjacent and sorted,
/// and its successor tells where they and its tokens end.
class TokenTrie {
 public:
  enum class Labels { kBytes, kCharacters };

  struct Entry {
    std::string_view text;
    TokenId id;
  };

  struct Node {
    char32_t label;
    std::uint32_t first_child;
    std::uint32_t first_token;
  };

  TokenTrie() = default;
  /// `entries` are sorted by their texts.
  TokenTrie(std::span<const Entry> entries, Labels labels);

  const Node& root() const { return nodes_.front(); }

  std::span<const Node> children(const Node& node) const {
    return {nodes_.data() + node.first_child, nodes_.data() + (&node + 1)->first_child};
  }

  /// Those whose texts end at `node`.
  std::span<const TokenId> tokens(const Node& node) const {
    return {tokens_.data() + node.first_token, tokens_.data() + (&node + 1)->first_token};
  }

 private:
  std::vector<Node> nodes_;
  std::vector<TokenId> tokens_;
};

}  // namespace wick::grammar
