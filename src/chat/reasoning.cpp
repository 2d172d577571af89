#include "chat/reasoning.h"

namespace wick {

Reasoning reasoning_after(std::string_view prompt) {
  prompt = prompt.substr(0, prompt.find_last_not_of(kSpaces) + 1);
  if (prompt.ends_with(kThinkClose)) return Reasoning::none;
  return prompt.ends_with(kThinkOpen) ? Reasoning::opened_by_prompt : Reasoning::optional;
}

ReasoningSplitter::ReasoningSplitter(Reasoning reasoning)
    : state_(reasoning == Reasoning::none ? State::answer : State::start) {
  if (reasoning == Reasoning::opened_by_prompt) enter(State::reasoning);
}

ReasoningSplitter::Parts ReasoningSplitter::push(std::string_view text) {
  Parts parts;
  for (const char c : text) {
    skips_space_ = skips_space_ && is_space(c);
    if (skips_space_) {
      parts.preamble += c;
    } else if (state_ == State::answer) {
      parts.answer += c;
    } else if (state_ == State::start) {
      push_start(c, parts);
    } else {
      parts.preamble += c;
      if (closer_.push(c, parts.reasoning)) enter(State::answer);
    }
  }
  return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish() {
  if (state_ == State::reasoning) return {.reasoning = closer_.take()};
  return {.answer = opener_.take()};
}

void ReasoningSplitter::push_start(char c, Parts& parts) {
  if (opener_.push(c, parts.answer)) {
    parts.preamble += opener_.take();
    enter(State::reasoning);
  } else if (!parts.answer.empty()) {
    parts.answer += opener_.take();
    state_ = State::answer;
  }
}

void ReasoningSplitter::enter(State state) {
  state_ = state;
  skips_space_ = true;  // The white space after a marker is layout.
}

}  // namespace wick
