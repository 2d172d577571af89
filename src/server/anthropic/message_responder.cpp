#include "server/anthropic/message_responder.h"

#include <fmt/core.h>

#include <utility>

#include "server/anthropic/errors.h"
#include "server/generation/wire.h"

namespace wick::server::anthropic {
namespace {

using Kind = ReplyEvent::Kind;

/// Nothing checks it, but some clients do not send back thinking that has none.
constexpr std::string_view kSignature = "unsigned";

std::string block_json(const ReplyEvent& block, bool is_whole) {
  if (block.kind == Kind::call) {
    return fmt::format(R"({{"type":"tool_use","id":"{}","name":{},"input":{}}})", block.call.id,
                       json_string(block.call.name), is_whole ? block.call.arguments : "{}");
  }
  if (block.kind == Kind::reasoning) {
    return fmt::format(R"({{"type":"thinking","thinking":{},"signature":"{}"}})",
                       json_string(block.text), is_whole ? kSignature : "");
  }
  return fmt::format(R"({{"type":"text","text":{}}})", json_string(block.text));
}

}  // namespace

MessageResponder::MessageResponder(std::shared_ptr<Exchange> exchange,
                                   std::shared_ptr<const ServedModel> served,
                                   const MessageRequest& request)
    : BlockResponder(std::move(exchange), std::move(served), request),
      id_(random_id("msg_")),
      asks_for_thinking_(request.asks_for_thinking) {}

void MessageResponder::begin_reply() {
  send("message_start",
       R"("message":)" + message_json(R"("stop_reason":null,"stop_sequence":null)"));
}

void MessageResponder::open_block(const Block& block) {
  send("content_block_start", fmt::format(R"("index":{},"content_block":{})", index_,
                                          block_json(block, /*is_whole=*/false)));
}

void MessageResponder::extend_block(const Block& block, std::string_view piece) {
  switch (block.kind) {
    case Kind::call: return send_delta("input_json_delta", "partial_json", piece);
    case Kind::reasoning: return send_delta("thinking_delta", "thinking", piece);
    default: return send_delta("text_delta", "text", piece);
  }
}

void MessageResponder::close_block(const Block& block, bool /*is_cut_off*/) {
  if (block.kind == Kind::reasoning) send_delta("signature_delta", "signature", kSignature);
  send("content_block_stop", fmt::format(R"("index":{})", index_++));
  append_item(content_, block_json(block, /*is_whole=*/true));
}

void MessageResponder::end_reply(FinishReason reason) {
  const std::string_view name = stop_reason(reason);
  const std::string stop =
      fmt::format(R"("stop_reason":"{}","stop_sequence":{})", name,
                  name == "stop_sequence" ? json_string(found_stop()) : "null");
  send("message_delta", fmt::format(R"("delta":{{{}}},"usage":{})", stop, usage_json()));
  send("message_stop", "");
  conclude({.body = message_json(stop)});
}

void MessageResponder::fail_reply(const ApiError& error) {
  send("error", error_member(error));
  conclude(refuse(error));
}

void MessageResponder::send_delta(std::string_view type, std::string_view key,
                                  std::string_view text) {
  send("content_block_delta", fmt::format(R"("index":{},"delta":{{"type":"{}","{}":{}}})", index_,
                                          type, key, json_string(text)));
}

std::string_view MessageResponder::stop_reason(FinishReason reason) const {
  if (reason == FinishReason::tool_calls) return "tool_use";
  if (reason != FinishReason::length) return found_stop().empty() ? "end_turn" : "stop_sequence";
  return usage().generated == options().request.max_tokens ? "max_tokens"
                                                           : "model_context_window_exceeded";
}

std::string MessageResponder::usage_json() const {
  // Clients add the three inputs up.
  return fmt::format(R"({{"input_tokens":{},"cache_read_input_tokens":{},)"
                     R"("cache_creation_input_tokens":0,"output_tokens":{}}})",
                     usage().prompt - usage().cached, usage().cached, usage().generated);
}

std::string MessageResponder::message_json(std::string_view stop_members) const {
  return fmt::format(
      R"({{"id":"{}","type":"message","role":"assistant","model":{},"content":[{}],{},"usage":{}}})",
      id_, json_string(model_name()), content_, stop_members, usage_json());
}

}  // namespace wick::server::anthropic
