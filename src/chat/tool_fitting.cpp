#include "chat/tool_fitting.h"

#include <algorithm>
#include <array>
#include <optional>

#include "chat/conversation.h"
#include "chat/messages.h"
#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/printing.h"

namespace wick {

using jinja::Entries;
using jinja::List;
using jinja::Type;
using jinja::Value;

namespace {

constexpr auto kPlainTypes =
    std::to_array<std::string_view>({"string", "number", "integer", "boolean", "array", "object"});

/// The template's error, if it cannot print these tools.
std::optional<std::string> objection_to(const List& tools,
                                        const ProbedTemplate& chat_template) try {
  const Value question = Entries{{"role", "user"}, {"content", "Question"}};
  chat_template.render(List(1, question), {{"tools", tools}, {"add_generation_prompt", true}});
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
}

Value with_default(const Value& dict, const char* key, const Value& fallback) {
  return field_of(dict, key).is(Type::none) ? with_field(dict, key, fallback) : dict;
}

Value with_every_member(const Value& function) {
  const Entries none{{"type", "object"}, {"properties", Entries()}};
  return with_default(with_default(function, "description", ""), "parameters", none);
}

/// At most a type, and a description that has the rest of the schema, so that the model sees it.
Value plain_property(const Value& schema) {
  Entries plain, rest;
  jinja::TextBuilder description;
  for (const auto& [key, value] : schema.is(Type::dict) ? schema.entries() : Entries()) {
    const bool is_text = value.is(Type::string);
    if (key.text() == "type" && is_text && std::ranges::count(kPlainTypes, value.text()) > 0) {
      plain.emplace_back(key, value);
    } else if (key.text() == "description" && is_text) {
      description << value.traced();
    } else {
      rest.emplace_back(key, value);
    }
  }
  if (!rest.empty()) description << " " << jinja::to_json(rest, {});
  plain.emplace_back("description", description.take());
  return plain;
}

Value with_plain_properties(const Value& function) {
  const Value parameters = field_of(function, "parameters");
  const Value properties = field_of(parameters, "properties");
  if (!properties.is(Type::dict)) return function;
  Entries plain = properties.entries();
  for (auto& [name, schema] : plain) schema = plain_property(schema);
  return with_field(function, "parameters", with_field(parameters, "properties", plain));
}

Value fit_tool(const ProbedTemplate& chat_template, Value tool) {
  std::optional<std::string> objection = objection_to(List(1, tool), chat_template);
  for (const auto simplify : {with_every_member, with_plain_properties}) {
    if (!objection) break;
    tool = Entries{{"type", "function"}, {"function", simplify(function_of(tool))}};
    objection = objection_to(List(1, tool), chat_template);
  }
  if (!objection) return tool;
  fail("{}; simplify the tool {}, which it cannot print", *objection,
       quote(jinja::str(field_of(function_of(tool), "name")).bytes()));
}

}  // namespace

Value fit_tools(const ProbedTemplate& chat_template, const Value& tools) {
  if (!tools.truthy() || !chat_template.shows_tools() ||
      !objection_to(tools.items(), chat_template))
    return tools;
  List fitted;
  for (const Value& tool : tools.items()) fitted.push_back(fit_tool(chat_template, tool));
  return fitted;
}

}  // namespace wick
