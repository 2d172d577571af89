#include "server/openai/reply_parser.h"

namespace wick::server::openai {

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

}  // namespace wick::server::openai
