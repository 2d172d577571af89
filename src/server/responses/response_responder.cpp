#include "server/responses/response_responder.h"

#include <fmt/core.h>

#include <utility>

#include "server/generation/wire.h"
#include "server/openai/errors.h"

namespace wick::server::responses {
namespace {

using Kind = ReplyEvent::Kind;

constexpr std::string_view kInProgress = "in_progress";

/// What the API calls the things of one kind of block.
struct ItemWords {
  std::string_view id_prefix, delta_event, done_event, done_key;
};

ItemWords words_for(const ReplyEvent& block) {
  switch (block.kind) {
    case Kind::call:
      return {"fc", "function_call_arguments.delta", "function_call_arguments.done", "arguments"};
    case Kind::reasoning: return {"rs", "reasoning_text.delta", "reasoning_text.done", "text"};
    default: return {"msg", "output_text.delta", "output_text.done", "text"};
  }
}

/// An item of text or of reasoning has one part.
std::string part_json(const ReplyEvent& block) {
  const std::string text = json_string(block.text);
  return block.kind == Kind::reasoning
             ? fmt::format(R"({{"type":"reasoning_text","text":{}}})", text)
             : fmt::format(R"({{"type":"output_text","text":{},"annotations":[]}})", text);
}

std::string text_members(const ReplyEvent& block, std::string_view key, std::string_view text) {
  return fmt::format(R"("{}":{}{})", key, json_string(text),
                     block.kind == Kind::text ? R"(,"logprobs":[])" : "");
}

}  // namespace

ResponseResponder::ResponseResponder(std::shared_ptr<Exchange> exchange,
                                     std::shared_ptr<const ServedModel> served,
                                     ResponseRequest request, std::shared_ptr<Store> store)
    : BlockResponder(std::move(exchange), std::move(served), request),
      store_(request.is_stored ? std::move(store) : nullptr),
      owner_(std::move(request.owner)),
      settings_(std::move(request.settings)),
      function_names_(std::move(request.function_names)),
      created_at_(unix_seconds()),
      response_{.id = random_id("resp_"), .history = std::move(request.history)} {}

void ResponseResponder::begin_reply() {
  if (!is_streamed()) return;
  const std::string response = R"("response":)" + response_json(kInProgress);
  send_numbered("created", response);
  send_numbered(kInProgress, response);
}

void ResponseResponder::open_block(const Block& block) {
  send_item("output_item.added", item_json(block, kInProgress));
  if (block.kind != Kind::call) {
    send_within(block, "content_part.added", R"("part":)" + part_json(block));
  }
}

void ResponseResponder::extend_block(const Block& block, std::string_view piece) {
  // Reasoning starts a reply, so it has had all the tokens so far.
  if (block.kind == Kind::reasoning) reasoning_tokens_ = usage().generated;
  send_within(block, words_for(block).delta_event, text_members(block, "delta", piece));
}

void ResponseResponder::close_block(const Block& block, bool is_cut_off) {
  const bool is_call = block.kind == Kind::call;
  const ItemWords words = words_for(block);
  send_within(block, words.done_event,
              text_members(block, words.done_key, is_call ? block.call.arguments : block.text));
  if (!is_call) send_within(block, "content_part.done", R"("part":)" + part_json(block));
  std::string item = item_json(block, is_cut_off ? "incomplete" : "completed");
  send_item("output_item.done", item);
  response_.output.push_back(std::move(item));
}

void ResponseResponder::end_reply(FinishReason reason) {
  const std::string_view status = reason == FinishReason::length ? "incomplete" : "completed";
  std::string json = response_json(status);
  // A client may name it as soon as it has heard the end.
  if (store_) {
    response_.json = json;
    store_->add(owner_, std::move(response_));
  }
  send_numbered(status, R"("response":)" + json);
  conclude({.body = std::move(json)});
}

void ResponseResponder::fail_reply(const ApiError& error) {
  const std::string cause =
      fmt::format(R"({{"code":"server_error","message":{}}})", json_string(error.what()));
  send_numbered("failed", R"("response":)" + response_json("failed", cause));
  conclude(openai::refuse(error));
}

void ResponseResponder::send_numbered(std::string_view type, std::string_view members) {
  send(fmt::format("response.{}", type),
       fmt::format(R"("sequence_number":{},{})", sequence_number_++, members));
}

void ResponseResponder::send_item(std::string_view type, std::string_view item) {
  send_numbered(type, fmt::format(R"("output_index":{},"item":{})", response_.output.size(), item));
}

void ResponseResponder::send_within(const Block& block, std::string_view type,
                                    std::string_view members) {
  send_numbered(type,
                fmt::format(R"("item_id":"{}","output_index":{},{}{})", open_item_id(block),
                            response_.output.size(),
                            block.kind == Kind::call ? "" : R"("content_index":0,)", members));
}

std::string ResponseResponder::open_item_id(const Block& block) const {
  return item_id(words_for(block).id_prefix, response_.id, response_.output.size());
}

std::string ResponseResponder::item_json(const Block& block, std::string_view status) const {
  const std::string head = fmt::format(R"("id":"{}","status":"{}")", open_item_id(block), status);
  const bool is_whole = status != kInProgress;
  if (block.kind == Kind::call) {
    const auto names = function_names_.find(block.call.name);
    return fmt::format(R"({{"type":"function_call",{},"call_id":"{}",{},"arguments":{}}})", head,
                       block.call.id,
                       names != function_names_.end() ? names->second
                                                      : R"("name":)" + json_string(block.call.name),
                       json_string(is_whole ? block.call.arguments : ""));
  }
  return fmt::format(R"({{{},{},"content":[{}]}})",
                     block.kind == Kind::reasoning ? R"("type":"reasoning","summary":[])"
                                                   : R"("type":"message","role":"assistant")",
                     head, is_whole ? part_json(block) : "");
}

std::string ResponseResponder::usage_json() const {
  const auto [prompt, cached, generated] = usage();
  return fmt::format(R"({{"input_tokens":{},"output_tokens":{},"total_tokens":{},)"
                     R"("input_tokens_details":{{"cached_tokens":{},"cache_write_tokens":0}},)"
                     R"("output_tokens_details":{{"reasoning_tokens":{}}}}})",
                     prompt, generated, prompt + generated, cached, reasoning_tokens_);
}

std::string ResponseResponder::response_json(std::string_view status,
                                             std::string_view error) const {
  std::string output;
  for (const std::string& item : response_.output) append_item(output, item);
  return fmt::format(R"({{"id":"{}","object":"response","created_at":{},"model":{},"status":"{}",)"
                     R"("error":{},"incomplete_details":{},"output":[{}],"usage":{},{}}})",
                     response_.id, created_at_, json_string(model_name()), status, error,
                     status == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null", output,
                     status == kInProgress ? "null" : usage_json(), settings_);
}

}  // namespace wick::server::responses
