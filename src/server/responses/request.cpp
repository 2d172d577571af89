#include "server/responses/request.h"

#include <utility>

#include "core/fail.h"
#include "server/generation/wire.h"
#include "server/openai/reply_fields.h"
#include "server/responses/input.h"

namespace wick::server::responses {
namespace {

/// Each with what a response says if its request did not.
const OrderedJson& repeated_fields() {
  static const OrderedJson defaults = parse_ordered_json(R"({
    "instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
    "previous_response_id": null, "reasoning": null, "store": true, "temperature": null,
    "text": {"format": {"type": "text"}}, "tool_choice": "auto", "tools": [], "top_p": null})",
                                                         "repeated fields");
  return defaults;
}

std::string repeat_settings(Body& body) {
  std::string members;
  for (const auto& [key, unset] : repeated_fields().get_ref<const OrderedJson::object_t&>()) {
    const Field field = body.take(key);
    const OrderedJson& value = field ? field.json() : unset;
    append_item(members,
                fmt::format(R"("{}":{})", key, value.dump(-1, ' ', /*ensure_ascii=*/true)));
  }
  return members;
}

void refuse_what_is_lacking(Body& body) {
  const auto refuse_if = [](bool is_asked, const Field& field, std::string_view remedy) {
    if (is_asked)
      field.refuse(fmt::format("is not supported; {}", remedy), "unsupported_parameter");
  };
  const Field background = body.take("background"), conversation = body.take("conversation"),
              prompt = body.take("prompt");
  refuse_if(background.boolean_or(false), background, "wait for the response, or stream it");
  refuse_if(bool(conversation), conversation, "use previous_response_id");
  refuse_if(bool(prompt), prompt, "send its text as instructions");
  for (const Field& extra : body.take("include").items(kMaxMessageItems)) {
    refuse_if(extra.string() == "message.output_text.logprobs", extra,
              "ask /v1/chat/completions for logprobs");
  }
}

}  // namespace

ResponseRequest::ResponseRequest(Body body, const RequestRules& rules, Store& store,
                                 std::string sender)
    : ChatRequest(body, rules),
      owner(std::move(sender)),
      is_stored(body.take("store").boolean_or(true)),
      settings(repeat_settings(body)) {
  refuse_what_is_lacking(body);
  if (const Field metadata = body.take("metadata")) metadata.object();
  if (const Field most = body.take("max_output_tokens")) {
    options.request.max_tokens = most.integer(1, INT32_MAX);
  }
  read_tools(body.take("tools"));
  const auto name_of = [](const Field& function) {
    return qualified_name(function["namespace"], function["name"]);
  };
  openai::read_tool_choice(body.take("tool_choice"), openai::Nesting::flat, name_of, *this);
  parallel_calls = body.take("parallel_tool_calls").boolean_or(true);
  content_schema = openai::read_content_format(body.take("text")["format"], openai::Nesting::flat);
  if (const Field effort = body.take("reasoning")["effort"]) {
    conversation["reasoning_effort"] = effort.string();
  }

  const History input =
      InputReader(store, owner).read(body.take("previous_response_id"), body.take("input"));
  if (is_stored) history = input.messages().dump();
  set_messages(body.take("instructions").string_or(""), input);
  messages_path = "input";
  check(body);
}

void ResponseRequest::read_tools(const Field& list) {
  for (const Field& tool : list.items(kMaxTools)) {
    if (tool["type"].string() != "namespace") {
      read_function(tool["namespace"], tool);
      continue;
    }
    for (const Field& member : tool["tools"].items(kMaxTools)) read_function(tool["name"], member);
  }
}

void ResponseRequest::read_function(const Field& space, const Field& function) {
  // The others are run by OpenAI, or take input in forms that only its models know.
  if (function["type"].string() != "function") return;
  if (space && space.string().size() > kMaxNamespaceBytes) {
    space.expected(fmt::format("a string of at most {} bytes", kMaxNamespaceBytes));
  }
  const Field name = function["name"], parameters = function["parameters"];
  const std::string called = qualified_name(space, name);
  add_tool(shown_tool(called, function["description"], parameters), name, parameters,
           function["strict"]);
  if (space) {
    function_names[called] = fmt::format(R"("namespace":{},"name":{})", json_string(space.string()),
                                         json_string(name.string()));
  }
}

}  // namespace wick::server::responses
