// The subset construction. A thread that passes a look-ahead starts a second search, and carries
// that along as a condition until it is decided.

#include "text/grammar/expression.h"

#include <map>
#include <set>

#include "text/grammar/alphabet.h"
#include "text/grammar/nfa.h"

namespace wick::grammar {
namespace {

/// Numbers distinct values in the order in which they come. References to them last.
template <typename T>
class Numbering {
 public:
  std::int32_t id_of(T value) {
    const auto [entry, is_new] = ids_.try_emplace(std::move(value), size());
    if (is_new) values_.push_back(&entry->first);
    return entry->second;
  }

  const T& operator[](std::int32_t id) const { return *values_[id]; }
  std::int32_t size() const { return static_cast<std::int32_t>(values_.size()); }

 private:
  std::map<T, std::int32_t> ids_;
  std::vector<const T*> values_;
};

class Determinizer {
 public:
  Determinizer(const Nfa& nfa, Budget& budget)
      : nfa_(nfa), budget_(budget), last_visits_(nfa.nodes.size()), is_behind_(nfa.behind.size()) {
    conditions_.id_of({});               // kUnconditional
    searches_.id_of({});                 // kFailed
    searches_.id_of({{Nfa::kMatched}});  // kFound
  }

  /// The result reads symbols.
  Automaton run() && {
    Numbering<State> states;
    states.id_of(make_state([&](std::size_t i) {
      return closure({{i < nfa_.behind.size() ? nfa_.behind[i].start : nfa_.start}});
    }));
    is_at_start_ = false;
    Automaton result;
    for (StateId id = 0; id < states.size(); ++id) {
      const State& state = states[id];
      result.states.push_back({.accepts = is_found_at_end(state.back())});
      Cuts cuts;
      cuts.add(nfa_.sets.at({{0, kLastCode}}));
      for (const SearchId search : state) add_cuts(search, cuts);
      for (const CodeRange symbols : std::move(cuts).pieces()) {
        if (!nfa_.behind.empty()) stepped_.clear();
        State next = make_state([&](std::size_t i) { return step(state[i], symbols.first); });
        result.states.back().append({symbols, states.id_of(std::move(next))});
      }
    }
    return result;
  }

 private:
  using Kind = Expression::Kind;
  using SearchId = std::int32_t;
  using ConditionsId = std::int32_t;

  static constexpr SearchId kFailed = 0;
  static constexpr SearchId kFound = 1;
  static constexpr ConditionsId kUnconditional = 0;

  struct Condition {
    SearchId search;
    bool is_negated;

    auto operator<=>(const Condition&) const = default;
  };

  struct Thread {
    NodeId node;
    ConditionsId conditions = kUnconditional;

    auto operator<=>(const Thread&) const = default;
  };

  /// The searches of the look-behinds, and then the main one.
  using State = std::vector<SearchId>;

  template <typename SearchAt>
  State make_state(SearchAt search_at) {
    State state;
    for (std::size_t i = 0; i < nfa_.behind.size(); ++i) {
      state.push_back(search_at(i));
      is_behind_[i] = std::ranges::binary_search(searches_[state[i]], Thread{nfa_.behind[i].end});
    }
    state.push_back(search_at(state.size()));
    return state;
  }

  /// `held` and one more, or kAbsent if either has failed.
  ConditionsId with(ConditionsId held, Condition condition) {
    if (held == kAbsent) return kAbsent;
    if (condition.search == kFailed || condition.search == kFound) {
      return (condition.search == kFound) != condition.is_negated ? held : kAbsent;
    }
    std::set<Condition> all = conditions_[held];
    all.insert(condition);
    budget_.spend(Budget::kAllocation / 2 * all.size());
    return conditions_.id_of(std::move(all));
  }

  /// Where `open` leads without reading a symbol. After a match, nothing else matters.
  SearchId closure(std::vector<Thread> open) {
    budget_.spend(Budget::kAllocation);
    const std::int32_t visit = ++visits_;
    std::set<Thread> seen;  // Only those with conditions, which are rare.
    std::vector<Thread> threads;
    while (!open.empty()) {
      const Thread thread = open.back();
      open.pop_back();
      if (thread == Thread{Nfa::kMatched}) return kFound;
      const auto [id, held] = thread;
      if (id == kAbsent || held == kAbsent) continue;
      const bool is_new = held == kUnconditional ? std::exchange(last_visits_[id], visit) != visit
                                                 : seen.insert(thread).second;
      if (!is_new) continue;
      budget_.spend(held == kUnconditional ? 2 : Budget::kAllocation / 2);
      switch (const Nfa::Node& node = nfa_.nodes[id]; node.kind) {
        case Kind::kEither: open.insert(open.end(), {{node.next, held}, {node.other, held}}); break;
        case Kind::kStart:
          if (is_at_start_) open.push_back({node.next, held});
          break;
        case Kind::kAhead:
          open.push_back({node.next, with(held, {closure({{node.other}}), node.is_negated})});
          break;
        case Kind::kBehind:
          if (is_behind_[node.other] != node.is_negated) open.push_back({node.next, held});
          break;
        default: threads.push_back(thread);
      }
    }
    std::ranges::sort(threads);
    return searches_.id_of(std::move(threads));
  }

  SearchId step(SearchId search, char32_t symbol) {
    std::vector<Thread> moved;
    budget_.spend(searches_[search].size());
    for (const auto [id, held] : searches_[search]) {
      const Nfa::Node& node = nfa_.nodes[id];
      if (id == Nfa::kMatched || (node.kind == Kind::kChar && contains(*node.symbols, symbol))) {
        moved.push_back({id == Nfa::kMatched ? id : node.next, step_conditions(held, symbol)});
      }
    }
    return closure(std::move(moved));
  }

  ConditionsId step_conditions(ConditionsId held, char32_t symbol) {
    if (held == kUnconditional) return held;
    if (const auto known = stepped_.find({held, symbol}); known != stepped_.end()) {
      return known->second;
    }
    ConditionsId next = kUnconditional;
    for (const auto [search, is_negated] : conditions_[held]) {
      next = with(next, {step(search, symbol), is_negated});
    }
    return stepped_[{held, symbol}] = next;
  }

  void add_cuts(SearchId search, Cuts& cuts) {
    for (const auto [id, held] : searches_[search]) {
      const CharSet* symbols = nfa_.nodes[id].symbols;
      budget_.spend(1 + (symbols != nullptr ? 4 * symbols->size() : 0));
      if (symbols != nullptr) cuts.add(*symbols);
      for (const Condition condition : conditions_[held]) add_cuts(condition.search, cuts);
    }
  }

  bool is_found_at_end(SearchId search) {
    budget_.spend(searches_[search].size());
    const auto holds = [&](Condition c) { return is_found_at_end(c.search) != c.is_negated; };
    return std::ranges::any_of(searches_[search], [&](Thread thread) {
      return thread.node == Nfa::kMatched &&
             std::ranges::all_of(conditions_[thread.conditions], holds);
    });
  }

  const Nfa& nfa_;
  Budget& budget_;
  Numbering<std::vector<Thread>> searches_;
  Numbering<std::set<Condition>> conditions_;
  /// These depend on what lies behind, if anything looks there.
  std::map<std::pair<ConditionsId, char32_t>, ConditionsId> stepped_;
  std::vector<std::int32_t> last_visits_;
  std::int32_t visits_ = 0;
  // What holds at the place in the string that closures are made for.
  bool is_at_start_ = true;
  std::vector<bool> is_behind_;
};

}  // namespace

Automaton search_automaton(const Expression& expression, Budget& budget) {
  Nfa nfa(expression, budget);
  const Alphabet alphabet(nfa.sets, budget);
  return alphabet.spell_out(trimmed(Determinizer(nfa, budget).run(), budget), budget);
}

}  // namespace wick::grammar
