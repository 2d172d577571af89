#include "chat/call_parser.h"

#include <algorithm>
#include <utility>

namespace wick {

void ReplyParts::add(const ReplyEvent& event) {
  if (event.kind == ReplyEvent::Kind::call) calls.push_back(event.call);
  (event.kind == ReplyEvent::Kind::reasoning ? reasoning : content) += event.text;
}

CallParser::CallParser(std::shared_ptr<const CallRules> rules)
    : rules_(std::move(rules)), opener_(rules_->syntax.open) {}

void CallParser::push(char c, ReplyParts& parts) {
  if (is_done()) return;
  withheld_ += c;
  if (is_worth_reading()) read(/*is_last=*/false, parts);
}

void CallParser::finish(ReplyParts& parts) {
  read(/*is_last=*/true, parts);
  const bool is_separator = follows_call_ && !opener_.is_within_marker();
  if (!is_separator) parts.content += opener_.take();
}

std::string_view CallParser::open_call() const {
  return is_in_call() ? std::string_view(withheld_).substr(last_start_) : std::string_view();
}

/// Each reading starts anew, so a long call is read only at a marker, or once it has grown by a
/// share of its size. That keeps the time linear.
bool CallParser::is_worth_reading() const {
  constexpr std::size_t kShare = 256;
  const CallSyntax& syntax = rules_->syntax;
  return withheld_.size() > size_read_ + size_read_ / kShare || withheld_.ends_with(syntax.open) ||
         (syntax.close.size() > 1 && withheld_.ends_with(syntax.close));
}

void CallParser::read(bool is_last, ReplyParts& parts) {
  std::string_view rest = withheld_;
  while (is_in_call() || (!is_done() && !rest.empty())) {
    if (state_ == State::text) {
      rest.remove_prefix(read_text(rest, parts));
      continue;
    }
    CallReading reading = read_calls(rest, *rules_);
    last_start_ = reading.last_start;
    if (reading.needs_more && !is_last) break;
    rest.remove_prefix(settle(std::move(reading), parts));
  }
  size_read_ = rest.size();
  withheld_.erase(0, withheld_.size() - size_read_);
}

std::size_t CallParser::read_text(std::string_view text, ReplyParts& parts) {
  const CallSyntax& syntax = rules_->syntax;
  const char c = text.front();
  if (!std::exchange(has_tried_bare_, false) && !opener_.is_within_marker()) {
    if (syntax.is_bare() && follows_call_ && (c == ';' || c == ',')) return 1;
    const bool may_be_bare =
        syntax.may_lack_open || (syntax.is_bare() && (follows_call_ || !has_content_));
    if (may_be_bare && c == syntax.before_name.front()) {
      state_ = State::bare_call;
      return 0;
    }
  }
  const std::size_t size = parts.content.size();
  if (opener_.push(c, parts.content)) {
    opening_ = opener_.take();
    // Llama's marker is a special token, and so never content.
    if (syntax.is_bare()) opening_.resize(opening_.size() - syntax.open.size());
    state_ = State::marked_call;
  } else if (parts.content.size() > size) {
    has_content_ = true;
    follows_call_ = false;
  }
  return 1;
}

std::size_t CallParser::settle(CallReading reading, ReplyParts& parts) {
  const auto is_barred = [&](const ToolCall& call) { return rules_->barred.contains(call.name); };
  if (std::ranges::any_of(reading.calls, is_barred)) reading.calls.clear();
  // Without a marker, only a tool's name tells a call from other text.
  const bool is_bare = state_ == State::bare_call;
  follows_call_ =
      !reading.calls.empty() && (!is_bare || rules_->tools.contains(reading.calls.front().name));
  state_ = follows_call_ && rules_->single ? State::done : State::text;
  if (!follows_call_) {
    if (!is_bare) parts.content += opening_;
    has_content_ = true;
    has_tried_bare_ = is_bare;
    return 0;  // The rest is searched again, so that a broken call does not swallow the next.
  }
  opener_.take();  // The white space before a bare call.
  if (rules_->single) reading.calls.resize(1);
  for (ToolCall& call : reading.calls) parts.calls.push_back(std::move(call));
  return reading.size;
}

}  // namespace wick
