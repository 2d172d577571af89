#pragma once

#include <memory>
#include <vector>

#include "text/grammar/automaton.h"

namespace wick::grammar {

/// How many characters or items there may be.
struct CountRange {
  std::int32_t least = 0;
  std::int32_t most = kEndless;

  void intersect(CountRange other) {
    *this = {std::max(least, other.least), std::min(most, other.most)};
  }

  auto operator<=>(const CountRange&) const = default;
};

/// The strings of an automaton that have a certain length. A `count` is of the characters so far.
class StringRule {
 public:
  /// No automaton stands for all strings.
  StringRule(std::shared_ptr<const Automaton> automaton, CountRange length, Budget& budget);

  const Automaton& automaton() const { return *automaton_; }

  /// Whether the string can still be completed.
  bool is_alive(StateId state, std::int32_t count) const {
    const std::int32_t missing = shortest_[std::min(count, length_.least) * width_ + state];
    return missing != kEndless && count + missing <= length_.most;
  }

  bool accepts(StateId state, std::int32_t count) const {
    return automaton_->states[state].accepts && count >= length_.least;
  }

  /// If just the texts of up to some length may follow, that length; or else kAbsent.
  std::int32_t free_room(StateId state, std::int32_t count) const;
  /// If the characters that may come next may do so up to some number of times, and no others, as
  /// all along [a-z]{1,50}: that number, up to `horizon`. Or else kAbsent.
  std::int32_t run_length(StateId state, std::int32_t count, std::int32_t horizon) const;
  /// The lowest count that allows the same next `horizon` characters.
  std::int32_t equivalent_count(std::int32_t count, std::int32_t horizon) const;

 private:
  void measure(Budget& budget);

  std::shared_ptr<const Automaton> automaton_;
  CountRange length_;
  std::size_t width_;
  /// By count up to the least, and then by state: how many characters are missing at least.
  std::vector<std::int32_t> shortest_;
  std::int32_t most_missing_ = 0;
  /// By state: whether it can be completed after any text, were there no limit to the length.
  std::vector<bool> is_open_;
  std::vector<StateId> next_in_run_;
};

}  // namespace wick::grammar
