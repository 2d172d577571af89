#include "text/conversation.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/json.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/unicode.h"

namespace wick {
namespace {

using jinja::Entries;
using jinja::List;
using jinja::Type;
using jinja::Value;

constexpr std::string_view kSource = "chat request";

Value to_value(const OrderedJson& json) {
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
    for (const OrderedJson& item : json) items.push_back(to_value(item));
    return items;
  }
  if (json.is_null()) return {};
  Entries entries;
  for (auto item = json.begin(); item != json.end(); ++item) {
    entries.emplace_back(item.key(), to_value(item.value()));
  }
  return entries;
}

/// None if the key is missing, or if `dict` is no dict.
Value get(const Value& dict, const char* key) {
  const Value* found = dict.is(Type::dict) ? jinja::find(dict.entries(), key) : nullptr;
  return found != nullptr ? *found : Value();
}

Value with(const Value& dict, const char* key, Value value) {
  Entries entries = dict.entries();
  jinja::assign(entries, key, std::move(value));
  return entries;
}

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
  Value value = get(request, key);
  if (!value.is(Type::none)) expect(value, type, key);
  return value;
}

/// Most templates know only strings, and those that know parts put nothing between them.
Value join_parts(const List& parts, std::string_view place) {
  std::string text;
  for (const Value& part : parts) {
    const Value type = get(part, "type");
    if (type.is(Type::string) && type.text() != "text") {
      fail("{}: {} has a content part of type {}; only \"text\" is supported", kSource, place,
           quote(type.text()));
    }
    const Value piece = part.is(Type::string) ? part : get(part, "text");
    expect(piece, Type::string, fmt::format("the text of each content part of {}", place));
    text += piece.text();
  }
  return text;
}

/// Drops null fields and gives reasoning both of its names, as transformers does.
Value normalize(const Value& original, std::size_t index) {
  const std::string place = fmt::format("messages[{}]", index);
  expect(original, Type::dict, place);
  const Value role = get(original, "role");
  expect(role, Type::string, place + ".role");

  Entries fields = original.entries();
  std::erase_if(fields, [](const auto& field) { return field.second.is(Type::none); });
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    const Value reasoning = get(original, key);
    if (reasoning.is(Type::none)) continue;
    if (get(original, "thinking").is(Type::none)) fields.emplace_back("thinking", reasoning);
    jinja::assign(fields, "reasoning_content", reasoning);
    break;
  }

  const Value content = get(original, "content");
  if (content.is(Type::list)) {
    // A tool's result may be any JSON, and is then left for the template to print.
    const auto is_part = [](const Value& item) { return jinja::equal(get(item, "type"), "text"); };
    const List& items = content.items();
    const bool from_tool = role.text() == "tool" || role.text() == "ipython";
    if (!from_tool || std::any_of(items.begin(), items.end(), is_part)) {
      jinja::assign(fields, "content", join_parts(items, place));
    }
  }
  return fields;
}

/// A string that holds no JSON object stays as it is: a model may well have written it.
Value parse_arguments(const Value& function) {
  const Value arguments = get(function, "arguments");
  if (!arguments.is(Type::string)) return function;
  if (jinja::strip(arguments.text()).empty()) return with(function, "arguments", Entries());
  try {
    const Value parsed = to_value(parse_ordered_json(arguments.text(), kSource));
    return parsed.is(Type::dict) ? with(function, "arguments", parsed) : function;
  } catch (const Error&) {
    return function;
  }
}

Value with_parsed_arguments(const Value& message) {
  const Value calls = get(message, "tool_calls");
  if (!calls.is(Type::list)) return message;
  List parsed;
  for (const Value& call : calls.items()) {
    const Value function = get(call, "function");
    parsed.push_back(function.is(Type::dict) ? with(call, "function", parse_arguments(function))
                                             : parse_arguments(call));
  }
  return with(message, "tool_calls", std::move(parsed));
}

/// Only the assistant may leave out its content: elsewhere, that is more likely a misspelt key.
Value with_content(const Value& message) {
  const Value* content = jinja::find(message.entries(), "content");
  const bool is_empty =
      content != nullptr ? content->is(Type::none) : get(message, "role").text() == "assistant";
  return is_empty ? with(message, "content", "") : message;
}

List with_all_arguments_parsed(List messages) {
  for (Value& message : messages) message = with_parsed_arguments(message);
  return messages;
}

/// Unlike Python's ==, this heeds the order of keys, and so takes linear time.
bool is_identical(const Value& a, const Value& b) {
  if (a.type() != b.type()) return false;
  if (a.is(Type::list)) return std::ranges::equal(a.items(), b.items(), is_identical);
  if (!a.is(Type::dict)) return jinja::equal(a, b);
  return std::ranges::equal(a.entries(), b.entries(), [](const auto& x, const auto& y) {
    return jinja::equal(x.first, y.first) && is_identical(x.second, y.second);
  });
}

std::vector<Value> spell(const List& messages) {
  if (messages.empty()) fail("{}: there are no messages", kSource);
  List as_sent;
  List filled;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    as_sent.push_back(normalize(messages[i], i));
    filled.push_back(normalize(with_content(messages[i]), i));
  }
  std::vector<Value> spellings;
  for (const Value& spelling : List{with_all_arguments_parsed(as_sent),
                                    with_all_arguments_parsed(filled), as_sent, filled}) {
    const auto is_same = [&](const Value& other) { return is_identical(spelling, other); };
    if (std::none_of(spellings.begin(), spellings.end(), is_same)) spellings.push_back(spelling);
  }
  return spellings;
}

Entries standard_variables(const Value& tools, const Value& documents, bool generation_prompt) {
  return {{"tools", tools}, {"documents", documents}, {"add_generation_prompt", generation_prompt}};
}

}  // namespace

Conversation::Conversation(const std::vector<Message>& plain_messages)
    : variables(standard_variables({}, {}, true)) {
  List messages;
  for (const auto& [role, content] : plain_messages) {
    if (!tokenization::is_utf8(role) || !tokenization::is_utf8(content)) {
      fail("{}: messages[{}] is not UTF-8 text", kSource, messages.size());
    }
    messages.emplace_back(Entries{{"role", role}, {"content", content}});
  }
  spellings = spell(messages);
}

Conversation::Conversation(std::string_view json) {
  Value request = to_value(parse_ordered_json(json, kSource));
  if (request.is(Type::list)) request = Entries{{"messages", request}};
  expect(request, Type::dict, "the request");
  if (get(request, "continue_final_message").truthy()) {
    fail("{}: continue_final_message is not supported", kSource);
  }

  const Value messages = get(request, "messages");
  expect(messages, Type::list, "messages");
  spellings = spell(messages.items());

  const Value tools = optional_field(request, "tools", Type::list);
  has_tools = tools.is(Type::list);
  for (const Value& tool : has_tools ? tools.items() : List())
    expect(tool, Type::dict, "each tool");
  const Value generation_prompt = optional_field(request, "add_generation_prompt", Type::boolean);
  variables = standard_variables(tools, optional_field(request, "documents", Type::list),
                                 generation_prompt.is(Type::none) || generation_prompt.truthy());

  const Value extra = optional_field(request, "chat_template_kwargs", Type::dict);
  if (extra.truthy())
    variables.insert(variables.end(), extra.entries().begin(), extra.entries().end());
}

}  // namespace wick
