#include "server/openai/reply_parser.h"

namespace wick::server::openai {

ReplyParser::ReplyParser(Reasoning reasoning, std::shared_ptr<const CallRules> calls)
    : state_(reasoning == Reasoning::none ? State::answer : State::start) {
  if (reasoning == Reasoning::opened_by_prompt) enter(State::reasoning);
  if (calls) calls_.emplace(std::move(calls));
}

void ReplyParser::push(std::string_view text, ReplyParts& parts) {
  for (const char c : text) {
    if (skips_space_ && is_space(c)) continue;
    skips_space_ = false;
    if (state_ == State::start) {
      push_start(c, parts);
    } else if (state_ == State::answer) {
      push_answer({&c, 1}, parts);
    } else if (closer_.push(c, parts.reasoning)) {
      enter(State::answer);
    }
  }
}

void ReplyParser::finish(ReplyParts& parts) {
  if (state_ == State::start) push_answer(opener_.take(), parts);
  if (state_ == State::reasoning) parts.reasoning += closer_.take();
  if (calls_) calls_->finish(parts);
}

void ReplyParser::push_start(char c, ReplyParts& parts) {
  std::string passed;
  if (opener_.push(c, passed)) {
    enter(State::reasoning);
  } else if (!passed.empty()) {
    state_ = State::answer;
    push_answer(passed + opener_.take(), parts);
  }
}

void ReplyParser::push_answer(std::string_view text, ReplyParts& parts) {
  if (calls_) {
    for (const char c : text) calls_->push(c, parts);
  } else {
    parts.content += text;
  }
}

void ReplyParser::enter(State state) {
  state_ = state;
  skips_space_ = true;
}

}  // namespace wick::server::openai
