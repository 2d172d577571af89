#include "server/openai/choice.h"

#include <fmt/core.h>

#include <utility>

#include "server/generation/wire.h"

namespace wick::server::openai {

void CompletionChoice::add(const GenerationService::Delta& delta) {
  if (logprobs_ && echo_.first_scored && !std::exchange(has_started_, true))
    logprobs_->add_prompt(*echo_.first_scored, delta.event.prompt_scores, text_);
  if (echo_.is_all) {
    finish_reason_ = to_string(FinishReason::length);
    return;
  }
  text_ += delta.text;
  // Those who score with one new token drop the last entry, so an end token needs one too.
  if (logprobs_ && (echo_.first_scored || !delta.event.is_end_token))
    logprobs_->add(delta.event, delta.text);
  if (delta.event.finish) finish_reason_ = to_string(*delta.event.finish);
}

std::string CompletionChoice::take() {
  return fmt::format(R"("text":{},"logprobs":{})", json_string(std::exchange(text_, {})),
                     logprobs_ ? logprobs_->take() : "null");
}

void ChatChoice::add(const GenerationService::Delta& delta) {
  if (options_.logprobs && !delta.event.is_end_token) options_.logprobs->add(delta.event);
  for (const ReplyEvent& event : options_.reader.add(delta.text, delta.event.finish)) {
    parts_.add(event);
    if (event.kind == ReplyEvent::Kind::done) finish_reason_ = to_string(event.finish_reason);
  }
}

std::string ChatChoice::calls_json(const std::vector<ToolCall>& calls) {
  std::string list;
  for (const ToolCall& call : calls) {
    const std::string index =
        options_.is_streamed ? fmt::format(R"("index":{},)", calls_sent_) : "";
    append_item(
        list,
        fmt::format(R"({{{}"id":"{}","type":"function","function":{{"name":{},"arguments":{}}}}})",
                    index, call.id, json_string(call.name), json_string(call.arguments)));
    ++calls_sent_;
  }
  return '[' + list + ']';
}

std::string ChatChoice::take() {
  const ReplyParts parts = std::exchange(parts_, {});
  std::string members;
  if (!std::exchange(has_sent_role_, true)) members = R"("role":"assistant")";
  if (!parts.reasoning.empty()) {
    append_item(members, R"("reasoning_content":)" + json_string(parts.reasoning));
  }
  const bool only_calls = parts.content.empty() && !parts.calls.empty();
  append_item(members, R"("content":)" + (only_calls ? "null" : json_string(parts.content)));
  if (!parts.calls.empty()) append_item(members, R"("tool_calls":)" + calls_json(parts.calls));
  if (!options_.is_streamed) append_item(members, R"("refusal":null)");
  return fmt::format(R"("{}":{{{}}},"logprobs":{})", options_.is_streamed ? "delta" : "message",
                     members, options_.logprobs ? options_.logprobs->take() : "null");
}

}  // namespace wick::server::openai
