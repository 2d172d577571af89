#include "chat/reasoning.h"

#include <algorithm>
#include <utility>

namespace wick {

Reasoning reasoning_after(std::string_view prompt, const ReasoningSyntax& syntax) {
  prompt = without_outer_spaces(prompt);
  if (!syntax.has_channels() && prompt.ends_with(syntax.close)) return {};
  return {&syntax, prompt.ends_with(syntax.open)};
}

Reasoning reasoning_within(std::string_view message, const ReasoningSyntax& syntax) {
  ReasoningSplitter splitter({&syntax});
  splitter.push(message);
  return splitter.is_reasoning() ? Reasoning{&syntax, true} : Reasoning();
}

ReasoningSplitter::ReasoningSplitter(Reasoning reasoning)
    : syntax_(reasoning.syntax != nullptr ? *reasoning.syntax : ReasoningSyntax{}) {
  if (reasoning.is_open) {
    enter(State::reasoning);
  } else if (reasoning.syntax != nullptr) {
    state_ = syntax_.has_channels() ? State::header : State::start;
  }
}

ReasoningSplitter::Parts ReasoningSplitter::push(std::string_view text) {
  Parts parts;
  for (const char c : text) {
    skips_space_ = skips_space_ && is_space(c);
    if (skips_space_) {
      parts.preamble += c;
      continue;
    }
    switch (state_) {
      case State::start: push_start(c, parts); break;
      case State::header: push_header(c, parts); break;
      case State::reasoning: push_reasoning(c, parts); break;
      case State::message: push_message(c, parts); break;
      case State::answer: parts.answer += c; break;
    }
  }
  return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish() {
  switch (state_) {
    case State::reasoning: return {.reasoning = closer_.take()};
    case State::message: return {.answer = closer_.take()};
    case State::header:
      if (header_.find('>') != std::string::npos) return {.preamble = std::exchange(header_, {})};
      return {.answer = std::exchange(header_, {})};  // Not even one marker has come.
    default: return {.answer = opener_.take()};
  }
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

void ReasoningSplitter::push_header(char c, Parts& parts) {
  header_ += c;
  // A call starts within its header.
  std::size_t answer_size = syntax_.recipient_marker.size();
  if (header_.ends_with(syntax_.header_end)) {
    answer_size = 0;
  } else if (!may_be_header()) {
    answer_size = header_.size();
  } else if (!header_.ends_with(syntax_.recipient_marker)) {
    return;
  }
  const std::string header = std::exchange(header_, {});
  parts.preamble += header.substr(0, header.size() - answer_size);
  parts.answer += header.substr(header.size() - answer_size);
  state_ = header.ends_with(syntax_.open) ? State::reasoning : State::message;
}

bool ReasoningSplitter::may_be_header() const {
  constexpr std::size_t kMaxHeaderBytes = 128;
  const std::string_view written = without_outer_spaces(header_);
  const auto may_start = [&](std::string_view start) {
    return written.starts_with(start) || start.starts_with(written);
  };
  const std::array starts{syntax_.markers().front(), syntax_.next_message,
                          syntax_.recipient_marker};
  return header_.size() <= kMaxHeaderBytes && std::ranges::any_of(starts, may_start);
}

void ReasoningSplitter::push_reasoning(char c, Parts& parts) {
  parts.preamble += c;
  if (!closer_.push(c, parts.reasoning)) return;
  closer_.take();
  enter(syntax_.has_channels() ? State::header : State::answer);
}

void ReasoningSplitter::push_message(char c, Parts& parts) {
  if (!closer_.push(c, parts.answer)) return;
  parts.preamble += closer_.take();
  enter(State::header);
}

void ReasoningSplitter::enter(State state) {
  state_ = state;
  skips_space_ = true;  // The white space after a marker is layout.
}

}  // namespace wick
