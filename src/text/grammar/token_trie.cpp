#include "text/grammar/token_trie.h"

#include <queue>

#include "text/tokenizer/unicode.h"

namespace wick::grammar {

TokenTrie::TokenTrie(std::span<const Entry> entries, Labels labels) {
  /// The entries below a node, which agree in their first `depth` bytes.
  struct Group {
    std::span<const Entry> entries;
    std::size_t depth;
    char32_t label;
  };
  const auto label_at = [&](std::string_view text, std::size_t at) {
    if (labels == Labels::kCharacters) return tokenization::char_at(text, at);
    return tokenization::Char{static_cast<unsigned char>(text[at]), at, at + 1};
  };
  const auto add_node = [&](char32_t label, std::size_t first_child) {
    nodes_.push_back({label, static_cast<std::uint32_t>(first_child),
                      static_cast<std::uint32_t>(tokens_.size())});
  };

  std::queue<Group> groups;
  for (groups.push({entries, 0, 0}); !groups.empty(); groups.pop()) {
    auto [rest, depth, label] = groups.front();
    add_node(label, nodes_.size() + groups.size());
    for (; !rest.empty() && rest[0].text.size() == depth; rest = rest.subspan(1)) {
      tokens_.push_back(rest[0].id);
    }
    while (!rest.empty()) {
      const tokenization::Char next = label_at(rest[0].text, depth);
      std::size_t size = 1;
      while (size < rest.size() && label_at(rest[size].text, depth).code == next.code) ++size;
      groups.push({rest.first(size), next.end, next.code});
      rest = rest.subspan(size);
    }
  }
  add_node(0, nodes_.size());
}

}  // namespace wick::grammar
