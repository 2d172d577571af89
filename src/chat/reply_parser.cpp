#include "chat/reply_parser.h"

#include "chat/call_id.h"
#include "core/entropy.h"

namespace wick {

ReplyParser::ReplyParser(Reasoning reasoning, std::shared_ptr<const CallRules> calls)
    : splitter_(reasoning) {
  if (calls) calls_.emplace(std::move(calls));
}

void ReplyParser::push(std::string_view text, ReplyParts& parts) {
  add(splitter_.push(text), parts);
}

void ReplyParser::finish(ReplyParts& parts) {
  add(splitter_.finish(), parts);
  if (calls_) calls_->finish(parts);
}

void ReplyParser::add(const ReasoningSplitter::Parts& split, ReplyParts& parts) {
  parts.reasoning += split.reasoning;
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
  if (finish) parser_.finish(parts);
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
