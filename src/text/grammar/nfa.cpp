#include "text/grammar/nfa.h"

#include <ranges>

namespace wick::grammar {

Nfa::Nfa(const Expression& expression, Budget& budget) : budget_(budget) {
  add({});  // kMatched
  start = build_search(expression, kMatched);
}

NodeId Nfa::add(const Node& node) {
  nodes.push_back(node);
  return static_cast<NodeId>(nodes.size()) - 1;
}

NodeId Nfa::add_char(const CharSet& chars, NodeId next) {
  budget_.spend(chars.size());
  return add({.kind = Expression::Kind::kChar, .next = next, .symbols = &sets[chars]});
}

NodeId Nfa::build(const Expression& expression, NodeId next) {
  using enum Expression::Kind;
  budget_.spend(Budget::kAllocation);
  NodeId first = next;
  switch (expression.kind) {
    case kSequence:
      for (const Expression& part : std::views::reverse(expression.parts))
        first = build(part, first);
      return first;
    case kEither:
      first = kAbsent;
      for (const Expression& part : expression.parts)
        first = add({kEither, build(part, next), first});
      return first;
    case kRepeat: return build_repeat(expression, next);
    case kChar: return add_char(expression.chars, next);
    case kEnd: return add({kAhead, next, add_char({{0, kLastCode}}, kMatched), nullptr, true});
    case kAhead:
      return add(
          {kAhead, next, build(expression.parts[0], kMatched), nullptr, expression.is_negated});
    case kBehind:
      return add(
          {kBehind, next, index_behind(expression.parts[0]), nullptr, expression.is_negated});
    default: return add({kStart, next});
  }
}

NodeId Nfa::build_repeat(const Expression& repeat, NodeId next) {
  NodeId first = next;
  if (repeat.most == kEndless) {
    first = add({Expression::Kind::kEither, next});
    const NodeId again = build(repeat.parts[0], first);
    nodes[first].other = again;
  } else {
    for (std::int32_t i = repeat.least; i < repeat.most; ++i) {
      first = add({Expression::Kind::kEither, build(repeat.parts[0], first), next});
    }
  }
  for (std::int32_t i = 0; i < repeat.least; ++i) first = build(repeat.parts[0], first);
  return first;
}

NodeId Nfa::build_search(const Expression& expression, NodeId next) {
  const NodeId first = add({Expression::Kind::kEither, build(expression, next)});
  const NodeId skip = add_char({{0, kLastCode}}, first);
  nodes[first].other = skip;
  return first;
}

std::int32_t Nfa::index_behind(const Expression& part) {
  if (!behind_indices_.contains(&part)) {
    const NodeId end = add({});
    const NodeId first = build_search(part, end);
    behind_indices_[&part] = static_cast<std::int32_t>(behind.size());
    behind.push_back({first, end});
  }
  return behind_indices_[&part];
}

}  // namespace wick::grammar
