#include "server/generation/chat_request.h"

#include <algorithm>
#include <utility>

#include "chat/conversation.h"
#include "chat/messages.h"
#include "chat/tool_telling.h"
#include "core/fail.h"
#include "server/route.h"

namespace wick::server {
namespace {

std::size_t enforced_schema_bytes(const ChatRequest& request) {
  const auto size = [](const OrderedJson& schema) {
    return std::max(schema.dump().size(), kLeastSchemaBytes);
  };
  std::size_t bytes = request.content_schema ? size(request.content_schema->json) : 0;
  for (const CallableTool& tool : request.tools) {
    if (tool.strict || request.is_structured()) bytes += size(tool.parameters);
  }
  return bytes * static_cast<std::size_t>(request.options.choices_per_prompt);
}

[[noreturn]] void refuse_chat(const ChatError& error) {
  throw ApiError(400, error.what(), error.path,
                 error.is_unsupported ? "unsupported_parameter" : "invalid_value");
}

}  // namespace

ChatRequest::ChatRequest(Body& body, const RequestRules& rules) : options(body, rules) {
  if (const Field variables = body.take("chat_template_kwargs")) {
    if (variables.object().size() > kMaxTemplateVariables) {
      variables.refuse(fmt::format("has more keys than the limit of {}", kMaxTemplateVariables));
    }
    conversation["chat_template_kwargs"] = variables.json();
  }
  if (const Field budget = body.take("thinking_token_budget", "thinking_budget_tokens")) {
    if (const std::int64_t tokens = budget.integer(-1, INT32_MAX); tokens >= 0)
      reasoning_budget = tokens;
  }
}

void ChatRequest::add_tool(OrderedJson shown, const Field& name, const Field& parameters,
                           const Field& strict) {
  if (name.string().empty()) name.refuse("is empty");
  if (tools.size() == kMaxTools)
    name.refuse(fmt::format("is over the limit of {} tools", kMaxTools));
  const auto called = shown["function"]["name"].get<std::string>();
  if (std::ranges::count(tools, called, &CallableTool::name) > 0) {
    name.refuse(fmt::format("is {}, as is another tool's", name.found()));
  }
  tools.push_back(
      {.name = called,
       .parameters = arguments_schema(parameters ? parameters.object() : OrderedJson::object()),
       .path = parameters.path(),
       .strict = strict.boolean_or(false)});
  conversation["tools"].push_back(std::move(shown));
}

void ChatRequest::set_messages(std::string_view instructions, const History& history) {
  OrderedJson& messages = conversation["messages"] = history.messages();
  if (!instructions.empty()) {
    messages.insert(messages.begin(),
                    OrderedJson::object({{"role", "system"}, {"content", instructions}}));
  }
  keeps_instructions_in_place = true;
}

void ChatRequest::forbid_calls() {
  tools.clear();
  // A model that may call none is not shown them, or it would write calls as content.
  conversation.erase("tools");
}

void ChatRequest::allow_only(const std::set<std::string>& names) {
  for (std::size_t i = tools.size(); i-- > 0;) {
    if (names.contains(tools[i].name)) continue;
    barred_tools.insert(tools[i].name);
    tools.erase(tools.begin() + static_cast<std::ptrdiff_t>(i));
    conversation["tools"].erase(i);
  }
  if (tools.empty()) forbid_calls();
}

void ChatRequest::require_call(const Field& choice) {
  if (tools.empty()) choice.refuse("asks for a call, but there are no tools");
  must_call = true;
}

void ChatRequest::require_call(const Field& choice, std::string_view name) {
  std::erase_if(tools, [&](const CallableTool& tool) { return tool.name != name; });
  if (tools.empty()) choice.refuse(fmt::format("names {}, which is not in tools", quote(name)));
  must_call = true;
}

void ChatRequest::check(const Body& body) const {
  body.refuse_unsupported();
  if (is_structured() && conversation.value("continue_final_message", false)) {
    throw ApiError(400, "a message cannot be continued under a schema or with a forced call",
                   messages_path, "unsupported_parameter");
  }
  if (const std::size_t bytes = enforced_schema_bytes(*this); bytes > kMaxSchemaBytes) {
    const bool has_choices = options.choices_per_prompt > 1;
    throw ApiError(400,
                   fmt::format("the schemas to enforce{} are {} bytes, but the limit is {}",
                               has_choices ? ", times n," : "", bytes, kMaxSchemaBytes),
                   has_choices ? "n" : "", "invalid_value");
  }
}

ChatPrompt ChatRequest::prompt(const ServedModel& model) const {
  model.chat_template(messages_path);
  try {
    Conversation chat(conversation.dump());
    if (keeps_instructions_in_place) chat.messages = with_one_system_message(chat.messages);
    return model.service().text().chat_prompt(with_schema_told(std::move(chat), *this));
  } catch (const ChatError& error) {
    refuse_chat(error);
  } catch (const Error& error) {
    throw ApiError(
        400,
        fmt::format("the chat template refuses these messages: {}", without_folders(error.what())),
        messages_path, "invalid_value");
  }
}

ReplyPlan ChatRequest::plan(const ServedModel& model, const ChatPrompt& rendered) const {
  model.check_prompt(rendered.ids, messages_path);
  try {
    return {*this, rendered, model.service().text().tables()};
  } catch (const ChatError& error) {
    refuse_chat(error);
  }
}

OrderedJson shown_tool(std::string_view name, const Field& description, const Field& parameters) {
  // Templates expect these members even of a tool without arguments.
  const OrderedJson none = {{"type", "object"}, {"properties", OrderedJson::object()}};
  const OrderedJson function = {{"name", name},
                                {"description", description.string_or("")},
                                {"parameters", parameters ? parameters.object() : none}};
  return {{"type", "function"}, {"function", function}};
}

}  // namespace wick::server
