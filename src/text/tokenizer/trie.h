#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/id_map.h"

namespace wick::tokenization {

/// Finds the keys that a text starts with.
class Trie {
 public:
  struct Match {
    std::int32_t value = kNone;
    std::size_t size = 0;
  };

  Trie() { first_nodes_.fill(kNone); }

  /// Replaces the value of an equal key. An empty key never matches.
  void insert(std::string_view key, std::int32_t value) {
    std::int32_t node = kRoot;
    for (const char byte : key) {
      const std::int32_t next = child(node, byte);
      node = next != kNone ? next : add_child(node, byte);
    }
    values_[node] = value;
  }

  /// Visits the matches from the shortest to the longest.
  template <typename Visit>
  void for_each_prefix(std::string_view text, Visit&& visit) const {
    std::int32_t node = kRoot;
    for (std::size_t i = 0; i < text.size() && (node = child(node, text[i])) != kNone; ++i) {
      if (values_[node] != kNone) visit(Match{values_[node], i + 1});
    }
  }

  Match longest_prefix(std::string_view text) const {
    Match longest;
    for_each_prefix(text, [&](Match match) { longest = match; });
    return longest;
  }

 private:
  static constexpr std::int32_t kRoot = 0;

  std::int32_t child(std::int32_t node, char byte) const {
    const auto label = static_cast<unsigned char>(byte);
    return node == kRoot ? first_nodes_[label] : edges_.find(IdMap::pair_key(node, label));
  }

  std::int32_t add_child(std::int32_t node, char byte) {
    const auto label = static_cast<unsigned char>(byte);
    const auto added = static_cast<std::int32_t>(values_.size());
    values_.push_back(kNone);
    if (node == kRoot) {
      first_nodes_[label] = added;
    } else {
      edges_.set(IdMap::pair_key(node, label), added);
    }
    return added;
  }

  /// The root's edges, apart from the rest because most searches end there.
  std::array<std::int32_t, 256> first_nodes_;
  IdMap edges_;
  std::vector<std::int32_t> values_{kNone};
};

}  // namespace wick::tokenization
