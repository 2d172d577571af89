#include "chat/reply_parser.h"

#include "chat/call_id.h"
#include "core/entropy.h"

namespace wick {

ReplyParser::ReplyParser(Reasoning reasoning, std::shared_ptr<const CallRules> calls)
    : splitter_(reasoning) {
  if (!calls) return;
  if (reasoning.syntax != nullptr && !reasoning.syntax->has_channels()) {
    draft_opener_.emplace(calls->syntax.open);
  }
  calls_.emplace(std::move(calls));
}

void ReplyParser::push(std::string_view text, ReplyParts& parts) {
  add(splitter_.push(text), parts);
  if (!splitter_.is_reasoning()) release_reasoning(parts);
}

void ReplyParser::finish(ReplyParts& parts, bool is_cut_off) {
  add(splitter_.finish(), parts);
  if (draft_.empty() || is_cut_off) {
    release_reasoning(parts);
    if (calls_) calls_->finish(parts);
    return;
  }
  ReplyParts drafted;
  for (const char c : std::exchange(draft_, {})) calls_->push(c, drafted);
  calls_->finish(drafted);
  parts.reasoning += drafted.content;
  parts.calls = std::move(drafted.calls);
}

void ReplyParser::add_reasoning(std::string_view text, ReplyParts& parts) {
  for (const char c : text) {
    if (!draft_opener_) {
      parts.reasoning += c;
    } else if (!draft_.empty()) {
      draft_ += c;
    } else if (draft_opener_->push(c, parts.reasoning)) {
      draft_ = draft_opener_->take();
    }
  }
}

void ReplyParser::release_reasoning(ReplyParts& parts) {
  if (draft_opener_) parts.reasoning += std::exchange(draft_, {}) + draft_opener_->take();
}

void ReplyParser::add(const ReasoningSplitter::Parts& split, ReplyParts& parts) {
  add_reasoning(split.reasoning, parts);
  if (calls_) {
    for (const char c : split.answer) calls_->push(c, parts);
  } else {
    parts.content += split.answer;
  }
}

std::vector<ReplyEvent> ReplyReader::add(std::string_view text,
                                         std::optional<FinishReason> finish) {
  std::vector<ReplyEvent> events;
  ReplyParts parts;
  for (const char& c : text) {
    parser_.push({&c, 1}, parts);
    if (!parts.calls.empty()) emit(std::exchange(parts, {}), events);
  }
  if (parser_.is_done()) finish = FinishReason::stop;
  if (finish) parser_.finish(parts, /*is_cut_off=*/finish != FinishReason::stop);
  emit(std::move(parts), events);
  if (has_called_ && finish == FinishReason::stop) finish = FinishReason::tool_calls;
  if (finish) events.push_back({.kind = ReplyEvent::Kind::done, .finish_reason = *finish});
  return events;
}

void ReplyReader::emit(ReplyParts parts, std::vector<ReplyEvent>& events) {
  using Kind = ReplyEvent::Kind;
  if (!parts.reasoning.empty()) events.push_back({Kind::reasoning, std::move(parts.reasoning)});
  if (!parts.content.empty()) events.push_back({Kind::text, std::move(parts.content)});
  for (ToolCall& call : parts.calls) {
    call.id = make_call_id(random_bits());
    events.push_back({.kind = Kind::call, .call = std::move(call)});
    has_called_ = true;
  }
}

}  // namespace wick
