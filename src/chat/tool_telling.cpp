#include "chat/tool_telling.h"

#include <utility>

#include "chat/messages.h"
#include "text/jinja/budget.h"
#include "text/jinja/printing.h"

namespace wick {

using jinja::Entries;
using jinja::List;
using jinja::Origin;
using jinja::TextBuilder;
using jinja::Type;
using jinja::Value;

namespace {

List functions_of(const Value& wrapped) {
  List functions;
  for (const Value& item : wrapped.items()) functions.push_back(function_of(item));
  return functions;
}

// Only the syntax's own text has the model's origin, and so may become special tokens.
void write_arguments(const Value& arguments, const ArgumentSyntax& syntax, TextBuilder& text) {
  if (!syntax.is_itemized() || syntax.is_untyped() || !arguments.is(Type::dict)) {
    text << jinja::to_json(arguments, {});
    return;
  }
  std::string_view separator;
  for (const auto& [key, value] : arguments.entries()) {
    text << std::exchange(separator, ", ") << key.traced() << syntax.after_key
         << jinja::to_json(value, {});
  }
}

void write_calls(const List& functions, const CallSyntax& syntax, TextBuilder& text) {
  const auto mark = [&](auto... parts) { (text.append(parts, Origin::model), ...); };
  for (const Value& function : functions) {
    if (!syntax.is_list || &function == &functions.front()) {
      mark(syntax.open, syntax.before_calls);
    } else {
      text << ", ";
    }
    mark(syntax.before_name);
    text << jinja::str(field_of(function, "name"));
    mark(syntax.after_name, syntax.before_arguments);
    write_arguments(field_of(function, "arguments"), syntax.arguments, text);
    mark(syntax.after_arguments);
    if (!syntax.is_list || &function == &functions.back()) mark(syntax.close);
  }
}

void write_content(const Value& message, std::string_view separator, TextBuilder& text) {
  const Value content = field_of(with_joined_parts(message), "content");
  if (content.truthy()) text << jinja::str(content) << separator;
}

Value with_written_calls(const Value& message, const CallSyntax& syntax) {
  TextBuilder text;
  write_content(message, "", text);
  write_calls(functions_of(field_of(with_parsed_arguments(message), "tool_calls")), syntax, text);
  return with_field(with_field(message, "tool_calls", {}), "content", text.take());
}

Value with_described_tools(const Value& system, const List& tools, const CallSyntax& syntax) {
  TextBuilder text;
  write_content(system, "\n\n", text);
  text << "You can call these tools:\n";
  for (const Value& tool : tools) text << jinja::to_json(tool, {}) << "\n";
  text << "\nWrite a call in this form:\n";
  const Value example = Entries{{"name", "NAME"}, {"arguments", Entries{{"KEY", "VALUE"}}}};
  write_calls(List(1, example), syntax, text);
  return with_field(system, "content", text.take());
}

/// An empty one is added if need be.
Value& first_instruction(List& messages) {
  if (messages.empty() || !is_instruction(messages.front())) {
    const jinja::TracedText role("system", Origin::model);
    messages.insert(messages.begin(), Entries{{"role", role}, {"content", ""}});
  }
  return messages.front();
}

}  // namespace

Conversation with_tools_told(Conversation conversation, const ProbedTemplate& chat_template,
                             const CallSyntax& syntax) {
  List& messages = conversation.messages;
  const bool prints_calls = chat_template.tool_sample().find(syntax.open) != std::string_view::npos;
  if (syntax.is_named_by_id) messages = with_naming_call_ids(std::move(messages));
  for (Value& message : messages) {
    const bool has_calls = field_of(message, "tool_calls").is(Type::list);
    if (has_calls && !prints_calls) message = with_written_calls(message, syntax);
  }

  const Value tools = field_of(conversation.variables, "tools");
  if (chat_template.shows_tools() || !tools.is(Type::list) || !tools.truthy()) return conversation;
  messages = with_one_system_message(messages);
  Value& system = first_instruction(messages);
  system = chat_template.takes_tools_in_system_message()
               ? with_field(system, "tools", jinja::to_json(functions_of(tools), {}))
               : with_described_tools(system, functions_of(tools), syntax);
  return conversation;
}

Conversation with_schema_told(Conversation conversation, const ReplyRules& rules) {
  if (!rules.content_schema || rules.tools.empty() || rules.must_call) return conversation;
  Value& system = first_instruction(conversation.messages);
  TextBuilder text;
  write_content(system, "\n\n", text);
  text << "Your final answer, once you have called the tools that you need, must be JSON that "
          "follows this schema:\n"
       << jinja::to_json(to_template_value(rules.content_schema->json), {});
  system = with_field(system, "content", text.take());
  return conversation;
}

}  // namespace wick
