#include "chat/conversation.h"

#include <algorithm>
#include <array>

#include "chat/messages.h"
#include "core/fail.h"
#include "text/tokenizer/unicode.h"

namespace wick {

using jinja::Entries;
using jinja::List;
using jinja::Origin;
using jinja::TracedText;
using jinja::Type;
using jinja::Value;

namespace {

constexpr std::string_view kSource = "chat request";

/// Some templates make a token of a role, as in '<|' + role + '|>'. Only these may become one.
constexpr auto kKnownRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "model", "tool",
                                     "function", "ipython", "observation"});
constexpr auto kToolRoles =
    std::to_array<std::string_view>({"tool", "function", "ipython", "observation"});

std::string_view json_type_name(Type type) {
  switch (type) {
    case Type::none: return "missing or null";
    case Type::boolean: return "a boolean";
    case Type::string: return "a string";
    case Type::list: return "an array";
    case Type::dict: return "an object";
    default: return "a number";
  }
}

void expect(const Value& value, Type type, std::string_view place) {
  if (value.is(type)) return;
  fail("{}: {} must be {}, but is {}", kSource, place, json_type_name(type),
       json_type_name(value.type()));
}

/// A field of the request that may be null or left out.
Value optional_field(const Value& request, const char* key, Type type) {
  Value value = field_of(request, key);
  if (!value.is(Type::none)) expect(value, type, key);
  return value;
}

Value read_parts(const List& parts, std::string_view place) {
  List result;
  for (const Value& part : parts) {
    const Value type = field_of(part, "type");
    if (type.is(Type::string) && type.text() != "text") {
      fail("{}: {} has a content part of type {}; only \"text\" is supported", kSource, place,
           quote(type.text()));
    }
    const Value piece = part.is(Type::string) ? part : field_of(part, "text");
    expect(piece, Type::string, fmt::format("the text of each content part of {}", place));
    result.emplace_back(Entries{{"type", "text"}, {"text", piece}});
  }
  return result.empty() ? Value("") : result;
}

Value as_tool_result(const Value& value) {
  if (value.is(Type::string)) return TracedText(value.text(), Origin::tool_result);
  if (value.is(Type::list)) {
    List items;
    for (const Value& item : value.items()) items.push_back(as_tool_result(item));
    return items;
  }
  if (!value.is(Type::dict)) return value;
  Entries entries;
  for (const auto& [key, item] : value.entries()) {
    entries.emplace_back(as_tool_result(key), as_tool_result(item));
  }
  return entries;
}

Value read_message(Value message, std::size_t index) {
  const std::string place = fmt::format("messages[{}]", index);
  expect(message, Type::dict, place);
  const Value role = field_of(message, "role");
  expect(role, Type::string, place + ".role");
  if (std::ranges::count(kKnownRoles, role.text()) > 0) {
    message = with_field(message, "role", TracedText(role.text(), Origin::model));
  }

  Value content = field_of(message, "content");
  const bool from_tool = is_tool_result(message);
  if (content.is(Type::none) || (!from_tool && !content.is(Type::list))) return message;
  if (!from_tool || has_text_parts(content)) {
    content = read_parts(content.items(), place);
  }
  return with_field(message, "content", from_tool ? as_tool_result(content) : content);
}

List read_messages(List messages) {
  if (messages.empty()) fail("{}: there are no messages", kSource);
  for (std::size_t i = 0; i < messages.size(); ++i) messages[i] = read_message(messages[i], i);
  return messages;
}

Value as_unfinished(Value message) {
  if (has_text_parts(field_of(message, "content"))) message = with_joined_parts(message);
  if (field_of(message, "role").text() != "assistant" ||
      !field_of(message, "content").is(Type::string) || field_of(message, "tool_calls").truthy()) {
    fail(
        "{}: only the assistant's message can be continued, and only one with content and without "
        "calls",
        kSource);
  }
  return message;
}

Entries standard_variables(const Value& tools, const Value& documents, bool generation_prompt) {
  return {{"tools", tools}, {"documents", documents}, {"add_generation_prompt", generation_prompt}};
}

/// As OpenAI's clients send it.
Value spell_message(const Message& message, std::size_t index) {
  const auto text = [&](const std::string& bytes) -> Value {
    if (!tokenization::is_utf8(bytes)) fail("{}: messages[{}] is not UTF-8 text", kSource, index);
    return bytes;
  };
  Entries fields{{"role", text(message.role)}, {"content", text(message.content)}};
  const auto add = [&](const char* key, const std::string& bytes) {
    if (!bytes.empty()) fields.emplace_back(key, text(bytes));
  };
  add("reasoning_content", message.reasoning);
  add("name", message.name);
  add("tool_call_id", message.tool_call_id);
  List calls;
  for (const ToolCall& call : message.tool_calls) {
    const Entries function{{"name", text(call.name)}, {"arguments", text(call.arguments)}};
    calls.emplace_back(
        Entries{{"id", text(call.id)}, {"type", "function"}, {"function", function}});
  }
  if (!calls.empty()) fields.emplace_back("tool_calls", std::move(calls));
  return fields;
}

Value spell_tools(const std::vector<Tool>& tools) {
  if (tools.empty()) return {};
  List spelt;
  for (const Tool& tool : tools) {
    // Templates expect these members even of a tool without arguments.
    const std::string_view schema = tool.parameters.empty()
                                        ? R"({"type": "object", "properties": {}})"
                                        : std::string_view(tool.parameters);
    const Entries function{{"name", tool.name},
                           {"description", tool.description},
                           {"parameters", to_template_value(parse_ordered_json(schema, kSource))}};
    spelt.emplace_back(Entries{{"type", "function"}, {"function", function}});
  }
  return spelt;
}

}  // namespace

Conversation::Conversation(const std::vector<Message>& turns, const std::vector<Tool>& tools,
                           std::string_view effort)
    : variables(standard_variables(spell_tools(tools), {}, true)), has_tools(!tools.empty()) {
  if (!tokenization::is_utf8(effort)) fail("{}: reasoning_effort is not UTF-8 text", kSource);
  if (!effort.empty()) reasoning_effort = std::string(effort);
  for (const Message& turn : turns) messages.push_back(spell_message(turn, messages.size()));
  messages = read_messages(std::move(messages));
}

Conversation::Conversation(std::string_view json) {
  Value request = to_template_value(parse_ordered_json(json, kSource));
  if (request.is(Type::list)) request = Entries{{"messages", request}};
  expect(request, Type::dict, "the request");

  const Value sent = field_of(request, "messages");
  expect(sent, Type::list, "messages");
  messages = read_messages(sent.items());
  reasoning_effort = field_of(request, "reasoning_effort");

  const Value tools = optional_field(request, "tools", Type::list);
  has_tools = tools.is(Type::list);
  for (const Value& tool : has_tools ? tools.items() : List())
    expect(tool, Type::dict, "each tool");
  const Value generation_prompt = optional_field(request, "add_generation_prompt", Type::boolean);
  continues = optional_field(request, "continue_final_message", Type::boolean).truthy();
  if (continues && generation_prompt.truthy())
    fail("{}: continue_final_message and add_generation_prompt exclude each other", kSource);
  if (continues) messages.back() = as_unfinished(messages.back());
  variables = standard_variables(
      tools, optional_field(request, "documents", Type::list),
      generation_prompt.is(Type::none) ? !continues : generation_prompt.truthy());

  const Value extra = optional_field(request, "chat_template_kwargs", Type::dict);
  if (extra.truthy())
    variables.insert(variables.end(), extra.entries().begin(), extra.entries().end());
}

Entries Conversation::variables_at(const Value& effort) const {
  Entries all;
  if (!effort.is(Type::none)) {
    all.emplace_back("reasoning_effort", effort);
    // Most templates have no levels, but only a switch.
    for (const char* name : kReasoningSwitches)
      all.emplace_back(name, !jinja::equal(reasoning_effort, "none"));
  }
  all.insert(all.end(), variables.begin(), variables.end());
  return all;
}

Value to_template_value(const OrderedJson& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX) {
    fail("{}: the integer {} is too large; write it as a string", kSource,
         json.get<std::uint64_t>());
  }
  if (json.is_number()) return json.get<std::int64_t>();
  if (json.is_array()) {
    List items;
    for (const OrderedJson& item : json) items.push_back(to_template_value(item));
    return items;
  }
  if (json.is_null()) return {};
  Entries entries;
  for (auto item = json.begin(); item != json.end(); ++item) {
    entries.emplace_back(item.key(), to_template_value(item.value()));
  }
  return entries;
}

Value field_of(const Value& dict, std::string_view key) {
  if (!dict.is(Type::dict)) return {};
  for (const auto& [name, value] : dict.entries()) {
    if (name.text() == key) return value;
  }
  return {};
}

Value with_field(const Value& dict, const char* key, Value value) {
  Entries entries = dict.entries();
  jinja::assign(entries, key, std::move(value));
  return entries;
}

bool is_tool_result(const Value& message) {
  return std::ranges::count(kToolRoles, field_of(message, "role").text()) > 0;
}

bool has_text_parts(const Value& content) {
  const auto is_part = [](const Value& item) {
    return jinja::equal(field_of(item, "type"), "text");
  };
  return content.is(Type::list) && std::ranges::any_of(content.items(), is_part);
}

}  // namespace wick
