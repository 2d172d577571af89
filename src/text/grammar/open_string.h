#pragma once

#include "text/grammar/rules.h"

namespace wick::grammar {

/// A string that a reply is in the middle of: a value, or the name of a property.
struct OpenString {
  const Automaton* automaton;
  StateId state;
  /// The characters so far.
  std::int32_t count;
  /// If this is null, the string names one of the properties of `object` from `first` to `last`.
  const StringRule* rule = nullptr;
  const ObjectRule* object = nullptr;
  std::int32_t first = 0;
  std::int32_t last = 0;

  /// Whether it can be completed, once it has reached `target` and `length`.
  bool is_alive(StateId target, std::int32_t length) const {
    if (rule != nullptr) return rule->is_alive(target, length);
    const std::vector<std::int32_t>& candidates = object->starting[target];
    const auto found = std::ranges::lower_bound(candidates, first);
    return found != candidates.end() && *found <= last;
  }

  /// Whether one of these characters may come next.
  bool takes_any(CodeRange codes) const {
    for (const Automaton::Edge& edge : automaton->edges_from(state, codes.first)) {
      if (edge.codes.first > codes.last) break;
      if (is_alive(edge.target, count + 1)) return true;
    }
    return false;
  }
};

}  // namespace wick::grammar
