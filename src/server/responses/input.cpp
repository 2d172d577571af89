#include "server/responses/input.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "server/generation/chat_request.h"

namespace wick::server::responses {
namespace {

constexpr auto kTextParts = std::to_array<std::string_view>(
    {"input_text", "output_text", "text", "reasoning_text", "summary_text", "refusal"});
/// What OpenAI's own servers have run, in a conversation that began there.
constexpr auto kHostedItems =
    std::to_array<std::string_view>({"web_search_call", "file_search_call", "code_interpreter_call",
                                     "image_generation_call", "mcp_call", "mcp_list_tools"});

std::string read_text(const Field& content) {
  if (content.json().is_string()) return content.string();
  if (!content.json().is_array()) content.expected("a string or an array of content parts");
  std::string text;
  for (const Field& part : content.items(kMaxMessageItems)) {
    const std::string& type = part["type"].string();
    if (std::ranges::count(kTextParts, type) == 0) part["type"].expect_type("input_text");
    if (!text.empty()) text += '\n';
    text += part[type == "refusal" ? "refusal" : "text"].string();
  }
  return text;
}

[[noreturn]] void refuse_unstored(const Field& id, std::string code) {
  id.refuse(fmt::format("is {}, which is not stored, or no longer; send the conversation as input",
                        id.found()),
            std::move(code));
}

}  // namespace

std::string qualified_name(const Field& space, const Field& name) {
  return space ? space.string() + "__" + name.string() : name.string();
}

History InputReader::read(const Field& previous_id, const Field& input) && {
  if (previous_id) read_previous(previous_id);
  if (input.json().is_string()) {
    history_.add_user_text(input.string());
  } else if (input.json().is_array()) {
    for (const Field& item : input.items(kMaxMessages)) read_item(item);
  } else if (input || !previous_id) {
    input.expected("a string or an array of items");
  }
  if (history_.messages().empty()) input.refuse("is empty; give at least one message");
  if (history_.messages().size() > kMaxMessages) {
    input.refuse(fmt::format("takes the conversation over the limit of {} messages", kMaxMessages));
  }
  return std::move(history_);
}

void InputReader::read_previous(const Field& id) {
  const auto previous = store_.find(owner_, id.string());
  if (!previous) refuse_unstored(id, "previous_response_not_found");
  history_ = History(recall(previous->history, id));
  for (const std::string& item : previous->output) read_item(Field(recall(item, id)));
}

void InputReader::read_reference(const Field& id) {
  const auto [response_id, index] = place_of_item(id.string());
  const auto response = store_.find(owner_, response_id);
  if (!response || index >= response->output.size()) refuse_unstored(id, "invalid_value");
  read_item(Field(recall(response->output[index], id)));
}

void InputReader::read_item(const Field& item) {
  const bool is_only_id = item["id"] && !item["role"];
  const std::string type = item["type"].string_or(is_only_id ? "item_reference" : "message");
  if (type == "message") {
    read_message(item);
  } else if (type == "reasoning") {
    const Field parts = item[item["content"].json().empty() ? "summary" : "content"];
    if (parts) history_.add_reasoning(read_text(parts));
  } else if (type == "function_call") {
    history_.add_call(item["call_id"].string(), qualified_name(item["namespace"], item["name"]),
                      item["arguments"].string());
  } else if (type == "function_call_output") {
    history_.add_result(item["call_id"].string(), read_text(item["output"]));
  } else if (type == "item_reference") {
    read_reference(item["id"]);
  } else if (std::ranges::count(kHostedItems, type) == 0) {
    item["type"].refuse(fmt::format("is {}, which is not supported", quote(type)),
                        "unsupported_value");
  }
}

void InputReader::read_message(const Field& message) {
  const std::string& role = message["role"].string();
  const std::string text = read_text(message["content"]);
  if (role == "user") return history_.add_user_text(text);
  if (role == "assistant") return history_.add_assistant_text(text);
  if (role == "system" || role == "developer") return history_.add_instruction(text);
  message["role"].expected(R"("user", "assistant", "system" or "developer")");
}

OrderedJson InputReader::recall(std::string_view text, const Field& id) {
  recalled_bytes_ += text.size();
  if (recalled_bytes_ > kMaxRecalledBytes) {
    id.refuse(fmt::format("brings in more than the limit of {} stored bytes", kMaxRecalledBytes));
  }
  return parse_ordered_json(text, "a stored response");
}

}  // namespace wick::server::responses
