#include "text/grammar/automaton.h"

#include <map>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace wick::grammar {

void Automaton::State::append(Edge edge) {
  if (!edges.empty() && edges.back().target == edge.target &&
      edges.back().codes.last + 1 == edge.codes.first) {
    edges.back().codes.last = edge.codes.last;
  } else {
    edges.push_back(edge);
  }
}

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

bool Automaton::accepts(std::string_view text) const {
  StateId state = 0;
  tokenization::for_each_char(text, [&](tokenization::Char c) {
    if (state != kAbsent) state = next(state, c.code);
  });
  return state != kAbsent && states[state].accepts;
}

void Cuts::add(const CharSet& chars) {
  for (const CodeRange codes : chars) cuts_.insert(cuts_.end(), {codes.first, codes.last + 1});
}

CharSet Cuts::pieces() && {
  std::ranges::sort(cuts_);
  CharSet pieces;
  for (std::size_t i = 1; i < cuts_.size(); ++i) {
    if (cuts_[i - 1] != cuts_[i]) pieces.push_back({cuts_[i - 1], cuts_[i] - 1});
  }
  return pieces;
}

Sources sources_of(const Automaton& automaton, Budget& budget) {
  Sources sources(automaton.states.size());
  for (StateId state = 0; state < std::ssize(sources); ++state) {
    budget.spend(Budget::kAllocation + automaton.states[state].edges.size());
    for (const auto& [codes, target] : automaton.states[state].edges) {
      if (is_surrogate(codes.first) && is_surrogate(codes.last)) continue;
      if (sources[target].empty() || sources[target].back() != state)
        sources[target].push_back(state);
    }
  }
  return sources;
}

std::vector<std::int32_t> distances(const Sources& sources,
                                    const std::function<bool(StateId)>& is_goal) {
  std::vector<std::int32_t> result(sources.size(), kEndless);
  std::vector<StateId> queue;
  for (StateId state = 0; state < std::ssize(sources); ++state) {
    if (!is_goal(state)) continue;
    result[state] = 0;
    queue.push_back(state);
  }
  for (std::size_t i = 0; i < queue.size(); ++i) {
    for (const StateId source : sources[queue[i]]) {
      if (result[source] != kEndless) continue;
      result[source] = result[queue[i]] + 1;
      queue.push_back(source);
    }
  }
  return result;
}

Automaton trimmed(Automaton automaton, Budget& budget) {
  const std::vector<std::int32_t> to_end =
      distances(sources_of(automaton, budget),
                [&](StateId state) { return automaton.states[state].accepts; });
  for (Automaton::State& state : automaton.states) {
    std::erase_if(state.edges, [&](const auto& edge) { return to_end[edge.target] == kEndless; });
  }
  return automaton;
}

Automaton intersection(const Automaton& a, const Automaton& b, Budget& budget) {
  using Pair = std::pair<StateId, StateId>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, StateId> ids = {{pairs[0], 0}};
  Automaton result;
  while (result.states.size() < pairs.size()) {
    const auto [in_a, in_b] = pairs[result.states.size()];
    Automaton::State state{.accepts = a.states[in_a].accepts && b.states[in_b].accepts};
    budget.spend(2 * Budget::kAllocation + a.states[in_a].edges.size());
    for (const Automaton::Edge& x : a.states[in_a].edges) {
      for (const Automaton::Edge& y : b.edges_from(in_b, x.codes.first)) {
        if (y.codes.first > x.codes.last) break;
        budget.spend(Budget::kAllocation / 4);
        const auto [entry, is_new] =
            ids.try_emplace({x.target, y.target}, static_cast<StateId>(pairs.size()));
        if (is_new) pairs.push_back(entry->first);
        state.append(
            {{std::max(x.codes.first, y.codes.first), std::min(x.codes.last, y.codes.last)},
             entry->second});
      }
    }
    result.states.push_back(std::move(state));
  }
  return trimmed(std::move(result), budget);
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
