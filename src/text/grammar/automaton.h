#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/bounds.h"
#include "text/grammar/char_set.h"

namespace wick::grammar {

using StateId = std::int32_t;

/// A set of strings: a deterministic automaton over characters, which starts in state 0.
struct Automaton {
  struct Edge {
    CodeRange codes;
    StateId target;
  };

  struct State {
    /// Disjoint, and in ascending order.
    std::vector<Edge> edges;
    bool accepts = false;

    /// `edge` lies above all others. It joins the last one if it can.
    void append(Edge edge);
  };

  std::vector<State> states;

  static Automaton of_all_strings();
  /// A tree, with a state for each prefix of the words, which are UTF-8.
  static Automaton of_words(std::vector<std::string_view> words, Budget& budget);

  /// The edges of `state` that do not end below `code`.
  std::span<const Edge> edges_from(StateId state, char32_t code) const {
    const std::vector<Edge>& edges = states[state].edges;
    return {std::ranges::partition_point(edges, [&](const Edge& e) { return e.codes.last < code; }),
            edges.end()};
  }

  /// May be kAbsent.
  StateId next(StateId state, char32_t code) const {
    const std::span<const Edge> edges = edges_from(state, code);
    return !edges.empty() && edges[0].codes.first <= code ? edges[0].target : kAbsent;
  }

  /// `text` is UTF-8.
  bool accepts(std::string_view text) const;
};

/// Cuts characters into the ranges that each of some sets has either whole or not at all.
class Cuts {
 public:
  void add(const CharSet& chars);
  /// From the lowest character of any set to the highest.
  CharSet pieces() &&;

 private:
  std::vector<char32_t> cuts_;
};

/// For each state, those with an edge to it that some character takes.
using Sources = std::vector<std::vector<StateId>>;

Sources sources_of(const Automaton& automaton, Budget& budget);
/// For each state, the fewest characters that lead to a goal, or kEndless.
std::vector<std::int32_t> distances(const Sources& sources,
                                    const std::function<bool(StateId)>& is_goal);

/// Without the edges after which nothing is accepted.
Automaton trimmed(Automaton automaton, Budget& budget);
Automaton intersection(const Automaton& a, const Automaton& b, Budget& budget);
Automaton complement(Automaton automaton);

}  // namespace wick::grammar
