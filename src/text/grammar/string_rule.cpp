#include "text/grammar/string_rule.h"

namespace wick::grammar {
namespace {

bool takes_every_char(const Automaton::State& state) {
  char32_t covered = 0;
  for (const Automaton::Edge& edge : state.edges) covered += edge.codes.last - edge.codes.first + 1;
  return covered > kLastCode;
}

/// The one state that all edges of `state` lead to, if the same characters or none go on from it.
StateId next_in_run(const Automaton& automaton, const Automaton::State& state) {
  using Edge = Automaton::Edge;
  if (state.edges.empty()) return kAbsent;
  const StateId next = state.edges[0].target;
  const std::vector<Edge>& onward = automaton.states[next].edges;
  const bool is_run =
      std::ranges::all_of(state.edges, [&](const Edge& edge) { return edge.target == next; }) &&
      (onward.empty() || std::ranges::equal(state.edges, onward, {}, &Edge::codes, &Edge::codes));
  return is_run ? next : kAbsent;
}

const std::shared_ptr<const Automaton>& all_strings() {
  static const auto automaton = std::make_shared<const Automaton>(Automaton::of_all_strings());
  return automaton;
}

}  // namespace

StringRule::StringRule(std::shared_ptr<const Automaton> automaton, CountRange length,
                       Budget& budget)
    : automaton_(std::move(automaton)), length_(length) {
  if (automaton_ == nullptr) automaton_ = all_strings();
  width_ = automaton_->states.size();
  measure(budget);
}

void StringRule::measure(Budget& budget) {
  const std::vector<Automaton::State>& states = automaton_->states;
  const Sources sources = sources_of(*automaton_, budget);
  const std::vector<std::int32_t> to_end =
      distances(sources, [&](StateId state) { return states[state].accepts; });
  const std::vector<std::int32_t> to_failure = distances(sources, [&](StateId state) {
    return to_end[state] == kEndless || !takes_every_char(states[state]);
  });
  for (const std::int32_t distance : to_failure) is_open_.push_back(distance == kEndless);
  for (const Automaton::State& state : states)
    next_in_run_.push_back(next_in_run(*automaton_, state));

  std::uint64_t row_steps = width_;
  for (const std::vector<StateId>& list : sources) row_steps += list.size();
  budget.spend(row_steps * length_.least);
  shortest_.assign(width_ * length_.least, kEndless);
  shortest_.insert(shortest_.end(), to_end.begin(), to_end.end());
  for (std::size_t row = length_.least; row-- > 0;) {
    for (std::size_t target = 0; target < width_; ++target) {
      for (const StateId source : sources[target]) {
        std::int32_t& missing = shortest_[row * width_ + source];
        missing = std::min(missing, shortest_[(row + 1) * width_ + target] + 1);
      }
    }
  }
  for (const std::int32_t missing : shortest_) {
    if (missing != kEndless) most_missing_ = std::max(most_missing_, missing);
  }
}

std::int32_t StringRule::free_room(StateId state, std::int32_t count) const {
  const bool is_free = automaton_ == all_strings() || (is_open_[state] && length_.most == kEndless);
  return is_free ? length_.most - count : kAbsent;
}

std::int32_t StringRule::run_length(StateId state, std::int32_t count, std::int32_t horizon) const {
  std::int32_t length = 0;
  for (; length < horizon && !automaton_->states[state].edges.empty(); ++length) {
    state = next_in_run_[state];
    if (state == kAbsent) return kAbsent;
    if (!is_alive(state, count + length + 1)) break;
  }
  return length;
}

std::int32_t StringRule::equivalent_count(std::int32_t count, std::int32_t horizon) const {
  return count + horizon + most_missing_ <= length_.most ? std::min(count, length_.least) : count;
}

}  // namespace wick::grammar
