#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/bounds.h"

namespace wick::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;
inline constexpr char32_t kFirstSurrogate = 0xD800;
inline constexpr char32_t kLastSurrogate = 0xDFFF;

/// Code points, both ends included.
struct CodeRange {
  char32_t first;
  char32_t last;

  bool operator==(const CodeRange&) const = default;
};

/// Disjoint ranges, in ascending order.
using CharSet = std::vector<CodeRange>;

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
};

Automaton intersection(const Automaton& a, const Automaton& b, Budget& budget);
Automaton complement(Automaton automaton);

}  // namespace wick::grammar
