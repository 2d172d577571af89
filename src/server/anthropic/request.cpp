#include "server/anthropic/request.h"

#include "chat/conversation.h"
#include "server/generation/history.h"

namespace wick::server::anthropic {
namespace {

/// Starts a line for Anthropic's accounts, which differs from one request to the next.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

/// Of a content that may have nothing else.
std::string read_text(const Field& content) {
  if (content.json().is_string()) return content.string();
  std::string text;
  for (const Field& block : content.items(kMaxMessageItems)) {
    block["type"].expect_type("text");
    if (!text.empty()) text += "\n\n";
    text += block["text"].string();
  }
  return text;
}

std::string read_system(const Field& system) {
  std::string text = read_text(system);
  if (text.starts_with(kBillingLine)) text.erase(0, text.find_first_not_of('\n', text.find('\n')));
  return text;
}

void read_user_block(const Field& block, History& history) {
  const std::string& type = block["type"].string();
  if (type == "text") return history.add_user_text(block["text"].string());
  if (type != "tool_result") block["type"].expected(R"("text" or "tool_result")");
  // Templates have no place for the flag.
  const std::string start = block["is_error"].boolean_or(false) ? "Error: " : "";
  history.add_result(block["tool_use_id"].string(), start + read_text(block["content"]));
}

/// What only Anthropic's own servers can read, or have run.
bool is_passed_over(std::string_view type) {
  return type == "redacted_thinking" || type.ends_with("_tool_use") ||
         type.ends_with("_tool_result");
}

void read_assistant_block(const Field& block, History& history) {
  const std::string& type = block["type"].string();
  if (type == "text") {
    history.add_assistant_text(block["text"].string());
  } else if (type == "thinking") {
    history.add_reasoning(block["thinking"].string());
  } else if (type == "tool_use") {
    history.add_call(block["id"].string(), block["name"].string(), block["input"].object());
  } else if (!is_passed_over(type)) {
    block["type"].expected(R"("text", "thinking" or "tool_use")");
  }
}

void read_message(const Field& message, History& history) {
  const std::string& role = message["role"].string();
  const Field content = message["content"];
  if (!content.json().is_string() && !content.json().is_array()) {
    content.expected("a string or an array of content blocks");
  }
  if (role == "system") return history.add_instruction(read_text(content));
  const bool is_users = role == "user";
  if (!is_users && role != "assistant")
    message["role"].expected(R"("user", "assistant" or "system")");
  if (content.json().is_string() || content.json().empty()) {
    const std::string text = read_text(content);
    return is_users ? history.add_user_text(text) : history.add_assistant_text(text);
  }
  for (const Field& block : content.items(kMaxMessageItems)) {
    (is_users ? read_user_block : read_assistant_block)(block, history);
  }
}

History read_history(const Field& messages) {
  if (!messages) messages.expected("an array of messages");
  History history;
  for (const Field& message : messages.items(kMaxMessages)) read_message(message, history);
  if (history.messages().empty()) messages.refuse("is empty; give at least one");
  return history;
}

void read_tools(const Field& tools, ChatRequest& request) {
  for (const Field& tool : tools.items(kMaxTools)) {
    // The others are run by Anthropic, or have schemas that only its models know.
    if (tool["type"].string_or("custom") != "custom") continue;
    const Field name = tool["name"], schema = tool["input_schema"];
    request.add_tool(shown_tool(name.string(), tool["description"], schema), name, schema,
                     tool["strict"]);
  }
}

void read_tool_choice(const Field& choice, ChatRequest& request) {
  if (!choice) return;
  request.parallel_calls = !choice["disable_parallel_tool_use"].boolean_or(false);
  const std::string& type = choice["type"].string();
  if (type == "none") return request.forbid_calls();
  if (type == "any") return request.require_call(choice);
  if (type == "tool") return request.require_call(choice, choice["name"].string());
  if (type != "auto") choice["type"].expected(R"("auto", "any", "tool" or "none")");
}

std::optional<ContentSchema> read_format(const Field& format) {
  if (!format) return std::nullopt;
  format["type"].expect_type("json_schema");
  return ContentSchema{format["schema"].object(), format.path()};
}

}  // namespace

MessageRequest::MessageRequest(Body body, const RequestRules& rules) : ChatRequest(body, rules) {
  options.read_stop(body.take("stop_sequences"));
  options.read_cache_name(body.take("metadata")["user_id"]);
  read_tools(body.take("tools"), *this);
  read_tool_choice(body.take("tool_choice"), *this);
  const Field output = body.take("output_config");
  content_schema = read_format(output["format"] ? output["format"] : body.take("output_format"));

  const Field thinking = body.take("thinking");
  asks_for_thinking = thinking && thinking["type"].string() != "disabled";
  if (asks_for_thinking) {
    for (const char* name : kReasoningSwitches)
      conversation["chat_template_kwargs"].emplace(name, true);
    if (const Field budget = thinking["budget_tokens"])
      reasoning_budget = budget.integer(0, INT32_MAX);
    if (const Field effort = output["effort"]) conversation["reasoning_effort"] = effort.string();
  } else {
    conversation["reasoning_effort"] = "none";
  }

  const History history = read_history(body.take("messages"));
  set_messages(read_system(body.take("system")), history);
  conversation["continue_final_message"] = conversation["messages"].back()["role"] == "assistant";
  check(body);
}

}  // namespace wick::server::anthropic
