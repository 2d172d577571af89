// Thompson's construction, and then the subset construction.

#include "text/grammar/expression.h"

#include <map>
#include <ranges>

namespace wick::grammar {
namespace {

class Nfa {
 public:
  Nfa(const Expression& expression, Budget& budget) : budget_(budget) {
    add({});  // kMatched
    const StateId match = build(expression, kMatched);
    start_ = add({.kind = Kind::kEither, .next = match});
    const StateId skip = add({.kind = Kind::kChar, .next = start_, .chars = &any_char_});
    nodes_[start_].other = skip;
  }

  Automaton determinize() {
    Automaton result;
    subsets_.push_back(closure({start_}, true, false));
    while (result.states.size() < subsets_.size()) {
      const Subset subset = subsets_[result.states.size()];
      const bool accepts = has_matched(closure(subset, result.states.empty(), true));
      result.states.push_back({edges_of(subset), accepts});
    }
    return result;
  }

 private:
  using Kind = Expression::Kind;
  using Subset = std::vector<StateId>;

  static constexpr StateId kMatched = 0;

  struct Node {
    Kind kind = Kind::kSequence;
    StateId next = kAbsent;
    StateId other = kAbsent;
    const CharSet* chars = nullptr;
    std::int32_t last_visit = 0;
  };

  static bool has_matched(const Subset& subset) { return subset == Subset{kMatched}; }

  StateId add(const Node& node) {
    nodes_.push_back(node);
    return static_cast<StateId>(nodes_.size()) - 1;
  }

  /// The node from which a match of `expression` leads to `next`.
  StateId build(const Expression& expression, StateId next) {
    budget_.spend(Budget::kAllocation);
    StateId start = next;
    switch (expression.kind) {
      case Kind::kSequence:
        for (const Expression& part : std::views::reverse(expression.parts)) {
          start = build(part, start);
        }
        return start;
      case Kind::kEither:
        start = kAbsent;
        for (const Expression& part : expression.parts) {
          start = add({Kind::kEither, build(part, next), start});
        }
        return start;
      case Kind::kRepeat: return build_repeat(expression, next);
      default: return add({.kind = expression.kind, .next = next, .chars = &expression.chars});
    }
  }

  StateId build_repeat(const Expression& repeat, StateId next) {
    StateId start = next;
    if (repeat.most == kEndless) {
      start = add({Kind::kEither, next});
      const StateId again = build(repeat.parts[0], start);
      nodes_[start].other = again;
    } else {
      for (std::int32_t i = repeat.least; i < repeat.most; ++i) {
        start = add({Kind::kEither, build(repeat.parts[0], start), next});
      }
    }
    for (std::int32_t i = 0; i < repeat.least; ++i) start = build(repeat.parts[0], start);
    return start;
  }

  /// Where `open` leads without reading a character. After a match, nothing else matters.
  Subset closure(Subset open, bool at_start, bool at_end) {
    ++visit_;
    budget_.spend(Budget::kAllocation);
    Subset result;
    while (!open.empty()) {
      const StateId id = open.back();
      open.pop_back();
      if (id == kMatched) return {kMatched};
      if (id == kAbsent || std::exchange(nodes_[id].last_visit, visit_) == visit_) continue;
      budget_.spend(2);
      const Node& node = nodes_[id];
      if (node.kind == Kind::kChar || (node.kind == Kind::kEnd && !at_end)) {
        result.push_back(id);
      } else if (node.kind != Kind::kStart || at_start) {
        open.insert(open.end(), {node.next, node.other});
      }
    }
    std::ranges::sort(result);
    return result;
  }

  StateId id_of(Subset subset) {
    const auto [entry, is_new] =
        ids_.try_emplace(std::move(subset), static_cast<StateId>(subsets_.size()));
    if (is_new) subsets_.push_back(entry->first);
    return entry->second;
  }

  std::vector<Automaton::Edge> edges_of(const Subset& subset) {
    if (has_matched(subset)) return {{{0, kLastCode}, id_of(subset)}};
    std::vector<Automaton::Edge> moves;
    std::vector<char32_t> cuts;
    for (const StateId id : subset) {
      budget_.spend(4 * nodes_[id].chars->size());
      for (const CodeRange codes : *nodes_[id].chars) {
        moves.push_back({codes, nodes_[id].next});
        cuts.insert(cuts.end(), {codes.first, codes.last + 1});
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

    std::vector<Automaton::Edge> edges;
    for (std::size_t i = 1; i < cuts.size(); ++i) {
      budget_.spend(moves.size());
      const CodeRange codes{cuts[i - 1], cuts[i] - 1};
      Subset targets;
      for (const auto& [range, target] : moves) {
        if (range.first <= codes.first && codes.first <= range.last) targets.push_back(target);
      }
      // The node that skips a character takes any, so the edges leave no gaps.
      const StateId target = id_of(closure(std::move(targets), false, false));
      if (!edges.empty() && edges.back().target == target) {
        edges.back().codes.last = codes.last;
      } else {
        edges.push_back({codes, target});
      }
    }
    return edges;
  }

  Budget& budget_;
  CharSet any_char_ = {{0, kLastCode}};
  std::vector<Node> nodes_;
  StateId start_;
  std::int32_t visit_ = 0;
  std::vector<Subset> subsets_;
  std::map<Subset, StateId> ids_;  // Without the first, which alone stands at the start.
};

}  // namespace

Automaton search_automaton(const Expression& expression, Budget& budget) {
  return Nfa(expression, budget).determinize();
}

}  // namespace wick::grammar
