#include "text/grammar/automaton.h"

#include <map>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace wick::grammar {

Automaton Automaton::of_all_strings() { return complement({.states = {State{}}}); }

Automaton Automaton::of_words(std::vector<std::string_view> words, Budget& budget) {
  std::ranges::sort(words);  // Then a word can only share a state's last edge.
  std::vector<State> states(1);
  for (const std::string_view word : words) {
    budget.spend(Budget::kAllocation * (word.size() + 1));
    StateId state = 0;
    tokenization::for_each_char(word, [&](tokenization::Char c) {
      if (states[state].edges.empty() || states[state].edges.back().codes.first != c.code) {
        states[state].edges.push_back({{c.code, c.code}, static_cast<StateId>(states.size())});
        states.emplace_back();
      }
      state = states[state].edges.back().target;
    });
    states[state].accepts = true;
  }
  return {std::move(states)};
}

Automaton intersection(const Automaton& a, const Automaton& b, Budget& budget) {
  using Pair = std::pair<StateId, StateId>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, StateId> ids = {{pairs[0], 0}};
  Automaton result;
  while (result.states.size() < pairs.size()) {
    const auto [in_a, in_b] = pairs[result.states.size()];
    Automaton::State state{.accepts = a.states[in_a].accepts && b.states[in_b].accepts};
    budget.spend(Budget::kAllocation + a.states[in_a].edges.size());
    for (const Automaton::Edge& x : a.states[in_a].edges) {
      for (const Automaton::Edge& y : b.edges_from(in_b, x.codes.first)) {
        if (y.codes.first > x.codes.last) break;
        budget.spend(Budget::kAllocation);
        const auto [entry, is_new] =
            ids.try_emplace({x.target, y.target}, static_cast<StateId>(pairs.size()));
        if (is_new) pairs.push_back(entry->first);
        state.edges.push_back(
            {{std::max(x.codes.first, y.codes.first), std::min(x.codes.last, y.codes.last)},
             entry->second});
      }
    }
    result.states.push_back(std::move(state));
  }
  return result;
}

Automaton complement(Automaton automaton) {
  const auto sink = static_cast<StateId>(automaton.states.size());
  automaton.states.emplace_back();
  for (Automaton::State& state : automaton.states) {
    std::vector<Automaton::Edge> edges;
    char32_t next = 0;
    for (const Automaton::Edge& edge : state.edges) {
      if (next < edge.codes.first) edges.push_back({{next, edge.codes.first - 1}, sink});
      edges.push_back(edge);
      next = edge.codes.last + 1;
    }
    if (next <= kLastCode) edges.push_back({{next, kLastCode}, sink});
    state = {std::move(edges), !state.accepts};
  }
  return automaton;
}

}  // namespace wick::grammar
