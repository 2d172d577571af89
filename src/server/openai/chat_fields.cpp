#include "server/openai/chat_fields.h"

#include "server/openai/reply_fields.h"

namespace wick::server::openai {
namespace {

OrderedJson read_content(const Field& content) {
  if (content.json().is_string()) return content.json();
  if (!content.json().is_array()) content.expected("a string or an array of content parts");
  OrderedJson parts = OrderedJson::array();
  for (const Field& part : content.items(kMaxMessageItems)) {
    const bool is_refusal = part["type"].string() == "refusal";
    if (!is_refusal) part["type"].expect_type("text");
    parts.push_back({{"type", "text"}, {"text", part[is_refusal ? "refusal" : "text"].string()}});
  }
  return parts.empty() ? OrderedJson("") : parts;
}

void check_replayed_call(const Field& call) {
  if (const Field type = call["type"]) type.expect_type("function");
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
  for (std::size_t i = 0; i < calls.size(); ++i) message["tool_calls"][i]["type"] = "function";
  return message;
}

OrderedJson read_messages(const Field& field) {
  if (!field) field.expected("an array of messages");
  OrderedJson messages = OrderedJson::array();
  for (const Field& message : field.items(kMaxMessages)) messages.push_back(read_message(message));
  if (messages.empty()) field.refuse("is empty; give at least one");
  return messages;
}

void read_tools(const Field& tools, ChatRequest& request) {
  for (const Field& tool : tools.items(kMaxTools)) {
    tool["type"].expect_type("function");
    const Field function = tool["function"];
    request.add_tool(tool.json(), function["name"], function["parameters"], function["strict"]);
  }
}

}  // namespace

ChatRequest read_chat(Body body, const RequestRules& rules) {
  ChatRequest request(body, rules);
  read_tools(body.take("tools"), request);
  const auto name_of = [](const Field& function) { return function["name"].string(); };
  read_tool_choice(body.take("tool_choice"), Nesting::by_type, name_of, request);
  request.parallel_calls = body.take("parallel_tool_calls").boolean_or(true);
  request.content_schema = read_content_format(body.take("response_format"), Nesting::by_type);

  ReplyOptions& options = request.options;
  const Field top = body.take("top_logprobs");
  options.logprobs = body.take("logprobs").boolean_or(false);
  options.request.top_logprobs = static_cast<int>(top.integer_or(0, 0, Request::kMaxTopLogprobs));
  if (options.request.top_logprobs > 0 && !options.logprobs) top.refuse("needs logprobs: true");

  OrderedJson& chat = request.conversation;
  for (const char* key : {"add_generation_prompt", "continue_final_message"}) {
    if (const Field flag = body.take(key)) chat[key] = flag.boolean_or(false);
  }
  if (const Field effort = body.take("reasoning_effort")) {
    chat["reasoning_effort"] =
        effort.json().is_number() ? effort.json() : OrderedJson(effort.string());
  }
  if (const Field documents = body.take("documents")) {
    documents.items(kMaxMessages);
    chat["documents"] = documents.json();
  }
  chat["messages"] = read_messages(body.take("messages"));
  request.check(body);
  return request;
}

}  // namespace wick::server::openai
