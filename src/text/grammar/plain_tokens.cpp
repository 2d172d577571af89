#include "text/grammar/plain_tokens.h"

namespace wick::grammar {

void PlainTokens::add(const OpenString& string, TokenMask& mask) {
  constexpr std::int64_t kStepsPerMask = 100, kStepsWorthCaching = 2000;
  steps_ += kStepsPerMask;
  Key key;
  if (const StringRule* rule = string.rule) {
    if (const std::int32_t room = rule->free_room(string.state, string.count); room != kAbsent) {
      return index_.add_plain(room, mask);
    }
    key = {rule, string.state, rule->equivalent_count(string.count, kMaxAllowedTokenBytes)};
    for (const auto& [known, tokens] : cache_) {
      if (known == key) return mask.add(tokens);
    }
  }
  const std::int64_t start = steps_;
  found_.clear();
  walk(string, index_.plain().children(index_.plain().root()), string.state, string.count);
  mask.add(found_);
  if (string.rule == nullptr || steps_ - start < kStepsWorthCaching) return;
  if (cache_.size() == kMaxCachedMasks) cache_.pop_front();
  cache_.emplace_back(key, found_);
}

// Siblings and edges are both sorted, so they are merged.
void PlainTokens::walk(const OpenString& string, std::span<const TokenTrie::Node> nodes,
                       StateId state, std::int32_t count) {
  const TokenTrie& trie = index_.plain();
  auto node = nodes.begin();
  for (const auto& [codes, target] : string.automaton->edges_from(state, node->label)) {
    if (node->label > codes.last) continue;
    if (!string.is_alive(target, count + 1)) continue;
    if (node->label < codes.first) {
      node = std::ranges::lower_bound(node, nodes.end(), codes.first, {}, &TokenTrie::Node::label);
    }
    for (; node != nodes.end() && node->label <= codes.last; ++node) {
      ++steps_;
      for (const TokenId id : trie.tokens(*node)) found_.add(id);
      if (const auto below = trie.children(*node); !below.empty())
        walk(string, below, target, count + 1);
    }
    if (node == nodes.end()) return;
  }
}

}  // namespace wick::grammar
