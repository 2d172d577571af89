#pragma once

#include <map>
#include <vector>

#include "text/grammar/expression.h"

namespace wick::grammar {

using NodeId = std::int32_t;

/// Thompson's construction of a search for an expression.
class Nfa {
 public:
  static constexpr NodeId kMatched = 0;

  /// Of any kind but kRepeat and kEnd. One of kSequence leads nowhere.
  struct Node {
    Expression::Kind kind = Expression::Kind::kSequence;
    NodeId next = kAbsent;
    /// The second way of kEither, the start of what kAhead looks for, or an index into `behind`.
    std::int32_t other = kAbsent;
    /// What kChar takes: a value of `sets`.
    const CharSet* symbols = nullptr;
    bool is_negated = false;
  };

  /// A search that runs along the whole string. It is at `end` wherever a look-behind finds it.
  struct Behind {
    NodeId start;
    NodeId end;
  };

  Nfa(const Expression& expression, Budget& budget);

  std::vector<Node> nodes;
  /// Each comes after those that it holds.
  std::vector<Behind> behind;
  /// For an Alphabet to fill in.
  std::map<CharSet, CharSet> sets;
  NodeId start = kAbsent;

 private:
  NodeId add(const Node& node);
  NodeId add_char(const CharSet& chars, NodeId next);
  /// These return the node from which a match leads to `next`.
  NodeId build(const Expression& expression, NodeId next);
  NodeId build_repeat(const Expression& repeat, NodeId next);
  NodeId build_search(const Expression& expression, NodeId next);
  std::int32_t index_behind(const Expression& part);

  Budget& budget_;
  std::map<const Expression*, std::int32_t> behind_indices_;
};

}  // namespace wick::grammar
