#include "server/openai/chat_request.h"

#include <algorithm>
#include <set>

#include "core/fail.h"

namespace wick::server::openai {
namespace {

/// Content parts, or replayed calls, in one message.
constexpr std::size_t kMaxMessageItems = 16384;

/// `field` is the `type` of something of which one kind is supported.
void expect_type(const Field& field, std::string_view supported) {
  if (field.string() == supported) return;
  field.refuse(fmt::format("is {}, but only \"{}\" is supported", quote(field.string()), supported),
               "unsupported_value");
}

OrderedJson read_content(const Field& content) {
  if (content.json().is_string()) return content.json();
  if (!content.json().is_array()) content.expected("a string or an array of content parts");
  OrderedJson parts = OrderedJson::array();
  for (const Field& part : content.items(kMaxMessageItems)) {
    const bool is_refusal = part["type"].string() == "refusal";
    if (!is_refusal) expect_type(part["type"], "text");
    parts.push_back({{"type", "text"}, {"text", part[is_refusal ? "refusal" : "text"].string()}});
  }
  return parts.empty() ? OrderedJson("") : parts;
}

void check_replayed_call(const Field& call) {
  if (const Field type = call["type"]) expect_type(type, "function");
  call["function"]["name"].string();
  const Field arguments = call["function"]["arguments"];
  if (!arguments.json().is_object()) arguments.string();
}

/// Other keys, such as `name`, are left for the template.
OrderedJson read_message(const Field& field) {
  OrderedJson message = field.object();
  const std::string& role = field["role"].string();
  if (role == "developer") {
    message["role"] = "system";
  } else if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    field["role"].expected(R"("system", "developer", "user", "assistant" or "tool")");
  }
  if (const Field content = field["content"]; content || role != "assistant") {
    message["content"] = read_content(content);
  }
  for (const Field& unsupported : {field["audio"], field["function_call"]}) {
    if (unsupported) unsupported.refuse("is not supported", "unsupported_parameter");
  }

  const std::vector<Field> calls = field["tool_calls"].items(kMaxMessageItems);
  for (const Field& call : calls) check_replayed_call(call);
  // Some templates take the key alone for a call.
  if (calls.empty()) message.erase("tool_calls");
  return message;
}

OrderedJson read_messages(const Field& field) {
  if (!field) field.expected("an array of messages");
  OrderedJson messages = OrderedJson::array();
  for (const Field& message : field.items(kMaxMessages)) messages.push_back(read_message(message));
  if (messages.empty()) field.refuse("is empty; give at least one");
  return messages;
}

CallableTool read_tool(const Field& field) {
  expect_type(field["type"], "function");
  const Field function = field["function"];
  const Field parameters = function["parameters"];
  CallableTool tool{
      .name = function["name"].string(),
      .parameters = arguments_schema(parameters ? parameters.object() : OrderedJson::object()),
      .path = parameters.path(),
      .strict = function["strict"].boolean_or(false)};
  if (tool.name.empty()) function["name"].refuse("is empty");
  return tool;
}

std::vector<CallableTool> read_tools(const Field& field) {
  std::vector<CallableTool> tools;
  std::set<std::string> names;
  for (const Field& item : field.items(kMaxTools)) {
    const std::string& name = tools.emplace_back(read_tool(item)).name;
    if (!names.insert(name).second) {
      item["function"]["name"].refuse(fmt::format("is {}, as is another tool's", quote(name)));
    }
  }
  return tools;
}

/// Drops the tools that may not be called, and returns whether one of the others has to be.
bool apply_tool_choice(const Field& choice, std::vector<CallableTool>& tools) {
  const OrderedJson& json = choice.json();
  if (!choice || json == "auto") return false;
  if (json == "none") {
    tools.clear();
    return false;
  }
  if (json == "required") {
    if (tools.empty()) choice.refuse("is \"required\", but there are no tools");
    return true;
  }
  if (!json.is_object()) choice.expected(R"("none", "auto", "required" or a named function)");
  expect_type(choice["type"], "function");
  const std::string& name = choice["function"]["name"].string();
  std::erase_if(tools, [&](const CallableTool& tool) { return tool.name != name; });
  if (tools.empty()) choice.refuse(fmt::format("names {}, which is not in tools", quote(name)));
  return true;
}

std::optional<ContentSchema> read_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].string();
  if (type == "text") return std::nullopt;
  if (type == "json_schema") {
    return ContentSchema{format["json_schema"]["schema"].object(), format.path(),
                         format["json_schema"]["strict"].boolean_or(false)};
  }
  if (type != "json_object") format["type"].expected(R"("text", "json_object" or "json_schema")");
  // huggingface_hub's client rewrites json_schema to the first, and llama.cpp takes the second.
  for (const Field& schema : {format["value"], format["schema"]}) {
    if (schema) return ContentSchema{schema.object(), format.path()};
  }
  return ContentSchema{OrderedJson::object({{"type", "object"}}), format.path()};
}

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

}  // namespace

ChatRequest::ChatRequest(Body body, const RequestRules& rules) : options(body, rules) {
  tools = read_tools(body.take("tools"));
  must_call = apply_tool_choice(body.take("tool_choice"), tools);
  parallel_calls = body.take("parallel_tool_calls").boolean_or(true);
  content_schema = read_response_format(body.take("response_format"));

  const Field top = body.take("top_logprobs");
  options.logprobs = body.take("logprobs").boolean_or(false);
  options.request.top_logprobs = static_cast<int>(top.integer_or(0, 0, Request::kMaxTopLogprobs));
  if (options.request.top_logprobs > 0 && !options.logprobs) top.refuse("needs logprobs: true");

  if (const std::size_t bytes = enforced_schema_bytes(*this); bytes > kMaxSchemaBytes) {
    body.take("n").refuse(fmt::format(
        "times the schemas to enforce is {} bytes, but the limit is {}", bytes, kMaxSchemaBytes));
  }

  OrderedJson chat;
  chat["add_generation_prompt"] = body.take("add_generation_prompt").boolean_or(true);
  if (const Field variables = body.take("chat_template_kwargs")) {
    if (variables.object().size() > kMaxTemplateVariables) {
      variables.refuse(fmt::format("has more keys than the limit of {}", kMaxTemplateVariables));
    }
    chat["chat_template_kwargs"] = variables.json();
  }
  if (const Field effort = body.take("reasoning_effort")) {
    chat["reasoning_effort"] =
        effort.json().is_number() ? effort.json() : OrderedJson(effort.string());
  }
  if (const Field documents = body.take("documents")) {
    documents.items(kMaxMessages);
    chat["documents"] = documents.json();
  }
  // A model that may call none is not shown them, or it would write calls as content.
  if (!tools.empty()) chat["tools"] = body.take("tools").json();
  chat["messages"] = read_messages(body.take("messages"));
  body.refuse_unsupported();
  conversation = chat.dump();
}

}  // namespace wick::server::openai
