#include "text/grammar/plain_tokens.h"

namespace wick::grammar {
namespace {

constexpr std::int32_t kLongestToken = kMaxAllowedTokenBytes;

}  // namespace

void PlainTokens::add(const OpenString& string, TokenMask& mask) {
  constexpr std::int64_t kStepsPerMask = 100;
  steps_ += kStepsPerMask;
  const StringRule* rule = string.rule;
  if (rule == nullptr) {
    mask.add(find(string));
  } else if (const std::int32_t room = rule->free_room(string.state, string.count);
             room != kAbsent) {
    index_.add_plain(room, mask);
  } else if (const std::int32_t length =
                 rule->run_length(string.state, string.count, kLongestToken);
             length != kAbsent) {
    if (length == 0) return;
    steps_ += length;
    short_enough_.clear();
    index_.add_plain(length, short_enough_);
    short_enough_.intersect(made_of(string.automaton->states[string.state].edges));
    mask.add(short_enough_);
  } else {
    const std::int32_t count = rule->equivalent_count(string.count, kLongestToken);
    mask.add(recall_or_find(std::tuple(rule, string.state, count), string));
  }
}

const TokenMask& PlainTokens::made_of(std::span<const Automaton::Edge> edges) {
  Automaton loop{.states = {{.accepts = true}}};
  CharSet chars;
  for (const Automaton::Edge& edge : edges) {
    loop.states[0].edges.push_back({edge.codes, 0});
    chars.push_back(edge.codes);
  }
  steps_ += std::ssize(edges);
  Budget budget;
  const StringRule rule(std::make_shared<Automaton>(std::move(loop)), {}, budget);
  return recall_or_find(chars, {&rule.automaton(), 0, 0, &rule});
}

const TokenMask& PlainTokens::recall_or_find(const Key& key, const OpenString& string) {
  constexpr std::int64_t kStepsWorthCaching = 2000;
  for (const auto& [known, tokens] : cache_) {
    if (known == key) return tokens;
  }
  const std::int64_t start = steps_;
  find(string);
  if (steps_ - start >= kStepsWorthCaching) {
    if (cache_.size() == kMaxCachedMasks) cache_.pop_front();
    cache_.emplace_back(key, found_);
  }
  return found_;
}

const TokenMask& PlainTokens::find(const OpenString& string) {
  found_.clear();
  walk(string, index_.plain().children(index_.plain().root()), string.state, string.count);
  return found_;
}

// Siblings and edges are both sorted, so they are merged.
void PlainTokens::walk(const OpenString& string, std::span<const TokenTrie::Node> nodes,
                       StateId state, std::int32_t count) {
  const TokenTrie& trie = index_.plain();
  auto node = nodes.begin();
  // Merging passes a few edges sooner than a search would.
  constexpr std::size_t kFewEdges = 8;
  std::span<const Automaton::Edge> edges = string.automaton->states[state].edges;
  if (edges.size() > kFewEdges) edges = string.automaton->edges_from(state, node->label);
  for (const auto& [codes, target] : edges) {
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
