#include "chat/messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "chat/call_id.h"
#include "chat/conversation.h"
#include "core/noise.h"
#include "text/jinja/budget.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"
#include "wick/error.h"

namespace wick {

using jinja::Entries;
using jinja::List;
using jinja::Origin;
using jinja::TextBuilder;
using jinja::TracedText;
using jinja::Type;
using jinja::Value;

namespace {

constexpr std::array kReasoningKeys{"reasoning_content", "thinking", "reasoning"};

bool is_from(const Value& message, std::string_view role) {
  return field_of(message, "role").text() == role;
}

bool has_calls(const Value& message) { return field_of(message, "tool_calls").truthy(); }

std::string text_of(const Value& dict, const char* key) {
  return jinja::str(field_of(dict, key)).bytes();
}

/// Drops null fields and gives reasoning both of its names, as transformers does.
Value normalize_message(const Value& original) {
  Entries fields = original.entries();
  std::erase_if(fields, [](const auto& field) { return field.second.is(Type::none); });
  for (const char* key : kReasoningKeys) {
    const Value reasoning = field_of(original, key);
    if (reasoning.is(Type::none)) continue;
    if (field_of(original, "thinking").is(Type::none)) fields.emplace_back("thinking", reasoning);
    jinja::assign(fields, "reasoning_content", reasoning);
    break;
  }
  return fields;
}

/// A string that holds no JSON object stays as it is: a model may well have written it.
Value parse_arguments(const Value& function) {
  const Value arguments = field_of(function, "arguments");
  if (!arguments.is(Type::string)) return function;
  if (jinja::strip(arguments.text()).empty()) return with_field(function, "arguments", Entries());
  try {
    const Value parsed = to_template_value(parse_ordered_json(arguments.text(), "arguments"));
    return parsed.is(Type::dict) ? with_field(function, "arguments", parsed) : function;
  } catch (const Error&) {
    return function;
  }
}

template <typename Change>
Value with_changed_calls(const Value& message, Change change) {
  const Value calls = field_of(message, "tool_calls");
  if (!calls.is(Type::list)) return message;
  List changed;
  for (const Value& call : calls.items()) changed.push_back(change(call));
  return with_field(message, "tool_calls", std::move(changed));
}

/// Only the assistant may leave out its content: elsewhere, that is more likely a misspelt key.
Value with_content(const Value& message) {
  const Value* content = jinja::find(message.entries(), "content");
  const bool is_empty =
      content != nullptr ? content->is(Type::none) : is_from(message, "assistant");
  return is_empty ? with_field(message, "content", "") : message;
}

Value spell(List messages, bool fills_content, bool parses_arguments) {
  for (Value& message : messages) {
    message = normalize_message(fills_content ? with_content(message) : message);
    if (parses_arguments) message = with_parsed_arguments(message);
  }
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

Value with_short_id(const Value& dict, const char* key) {
  const Value id = field_of(dict, key);
  if (!id.is(Type::string) || id.length() == std::int64_t{kCallIdLength}) return dict;
  noise::Bits hash = 0;
  for (const char byte : id.text()) hash = noise::split_mix(hash, static_cast<unsigned char>(byte));
  return with_field(dict, key, make_call_id(hash));
}

/// One message in that role, with a paragraph for the content of each of the others.
Value merge_contents(const Value& message, const char* role, const List& sources) {
  TextBuilder text;
  std::string_view separator;
  for (const Value& source : sources) {
    const Value content = field_of(with_joined_parts(source), "content");
    if (content.truthy()) text << std::exchange(separator, "\n\n") << jinja::str(content);
  }
  return with_field(with_field(message, "role", TracedText(role, Origin::model)), "content",
                    text.take());
}

/// Spelt as a model without a syntax of its own is made to write them.
Value with_calls_as_text(const Value& message) {
  const Value calls = field_of(with_parsed_arguments(message), "tool_calls");
  if (!calls.is(Type::list)) return message;
  List paragraphs(1, message);
  for (const Value& call : calls.items()) {
    const Value function = function_of(call);
    const Entries object{{"name", field_of(function, "name")},
                         {"parameters", field_of(function, "arguments")}};
    paragraphs.emplace_back(Entries{{"content", jinja::to_json(object, {})}});
  }
  return merge_contents(with_field(message, "tool_calls", {}), "assistant", paragraphs);
}

/// The tags keep it from passing for the user's own words.
Value as_tagged(const Value& message, std::string_view tag) {
  const Value content = field_of(with_joined_parts(message), "content");
  TextBuilder text;
  text << "<" << tag << ">\n"
       << (content.is(Type::string) ? content.traced() : jinja::to_json(content, {})) << "\n</"
       << tag << ">";
  return Entries{{"content", text.take()}};
}

/// Whether `message` goes on with the turn that runs from `first` to `last`. Many templates insist
/// that roles alternate, so an instruction must not leave two of the user's turns in a row.
bool joins_turn(const Value& first, const Value& last, const Value& message) {
  const bool is_users = is_from(first, "user") || is_instruction(first);
  if (is_instruction(message)) return is_users || is_tool_result(first);
  return is_users && is_instruction(last) && is_from(message, "user");
}

Value as_one_turn(List run) {
  const Value first = run.front();
  for (Value& message : run) {
    if (is_instruction(message) && field_of(message, "content").truthy()) {
      message = as_tagged(message, "system");
    }
  }
  return merge_contents(first, is_tool_result(first) ? "tool" : "user", run);
}

bool repeats_role(const Value& last, const Value& message) {
  if (is_from(message, "user")) return is_from(last, "user") || is_tool_result(last);
  return is_from(message, "assistant") && is_from(last, "assistant") && !has_calls(last);
}

Value as_one_message(List run) {
  if (run.size() == 1) return run.front();
  if (!is_tool_result(run.front())) {
    return merge_contents(run.back(), is_from(run.back(), "user") ? "user" : "assistant", run);
  }
  for (std::size_t i = 1; i < run.size(); ++i) run[i] = as_tagged(run[i], "user");
  return merge_contents(run.front(), "tool", run);
}

Value empty_turn(const char* role) { return merge_contents(Entries(), role, {}); }

/// Each of a message's calls with its results, which go by their ids, or else by their order.
std::vector<List> exchanges_of(const Value& message, const List& results) {
  std::vector<List> exchanges;
  std::multimap<std::string, std::size_t> unanswered;
  const Value calls = field_of(message, "tool_calls");
  for (const Value& call : calls.items()) {
    unanswered.emplace(text_of(call, "id"), exchanges.size());
    const Value turn = exchanges.empty() ? message : empty_turn("assistant");
    exchanges.emplace_back(1, with_field(turn, "tool_calls", List(1, call)));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto [call, end] = unanswered.equal_range(text_of(results[i], "tool_call_id"));
    const std::size_t answered =
        call != end ? unanswered.extract(call).mapped() : std::min(i, exchanges.size() - 1);
    exchanges[answered].push_back(results[i]);
  }
  return exchanges;
}

}  // namespace

Value with_parsed_arguments(const Value& message) {
  return with_changed_calls(message, [](const Value& call) {
    const Value function = field_of(call, "function");
    return function.is(Type::dict) ? with_field(call, "function", parse_arguments(function))
                                   : parse_arguments(call);
  });
}

Value function_of(const Value& call_or_tool) {
  const Value inner = field_of(call_or_tool, "function");
  return inner.is(Type::dict) ? inner : call_or_tool;
}

Value with_reasoning_in_content(const Value& message) {
  const Value reasoning = field_of(normalize_message(message), "reasoning_content");
  if (!reasoning.truthy()) return message;
  List paragraphs(2, message);
  paragraphs.front() = Entries{{"content", reasoning}};
  Value merged = merge_contents(message, "assistant", paragraphs);
  for (const char* key : kReasoningKeys) merged = with_field(merged, key, {});
  return merged;
}

Value usual_spelling(const List& messages) { return spell(messages, false, true); }

std::vector<Value> other_spellings(const List& messages) {
  std::vector<Value> spellings = {usual_spelling(messages)};
  for (const Value& spelling :
       {spell(messages, true, true), spell(messages, false, false), spell(messages, true, false)}) {
    const auto is_same = [&](const Value& other) { return is_identical(spelling, other); };
    if (std::ranges::none_of(spellings, is_same)) spellings.push_back(spelling);
  }
  spellings.erase(spellings.begin());
  return spellings;
}

Value with_joined_parts(const Value& message) {
  const Value content = field_of(message, "content");
  if (!has_text_parts(content)) return message;
  TextBuilder text;
  std::string_view separator;
  for (const Value& part : content.items()) {
    text << std::exchange(separator, "\n") << field_of(part, "text").traced();
  }
  return with_field(message, "content", text.take());
}

bool is_instruction(const Value& message) {
  return is_from(message, "system") || is_from(message, "developer");
}

bool starts_with_system(const List& messages) {
  return !messages.empty() && is_from(messages.front(), "system");
}

List with_one_system_message(const List& messages) {
  auto next = std::ranges::find_if_not(messages, is_instruction);
  List turns;
  if (next != messages.begin()) {
    turns.push_back(merge_contents(Entries(), "system", List(messages.begin(), next)));
  }
  while (next != messages.end()) {
    const auto first = next++;
    while (next != messages.end() && joins_turn(*first, *(next - 1), *next)) ++next;
    const List run(first, next);
    turns.push_back(std::ranges::any_of(run, is_instruction) ? as_one_turn(run) : *first);
  }
  return turns;
}

List without_system_messages(const List& messages) {
  List turns = with_one_system_message(messages);
  if (!starts_with_system(turns)) return turns;
  const bool user_follows = turns.size() > 1 && is_from(turns[1], "user");
  const List merged(turns.begin(), turns.begin() + (user_follows ? 2 : 1));
  if (user_follows) turns.erase(turns.begin());
  turns.front() = merge_contents(merged.back(), "user", merged);
  return turns;
}

List with_tools_as_text(const List& messages) {
  List turns;
  for (auto message = messages.begin(); message != messages.end();) {
    List results;
    while (message != messages.end() && is_tool_result(*message)) {
      results.push_back(as_tagged(*message++, "tool_response"));
    }
    turns.push_back(results.empty() ? with_calls_as_text(*message++)
                                    : merge_contents(Entries(), "user", results));
  }
  return turns;
}

List with_alternating_roles(const List& messages) {
  List turns;
  bool is_users_turn = true;
  for (auto next = messages.begin(); next != messages.end();) {
    const auto first = next++;
    while (next != messages.end() && repeats_role(*(next - 1), *next)) ++next;
    const Value turn = as_one_message(List(first, next));
    const bool is_users = is_from(turn, "user");
    if (is_users || (is_from(turn, "assistant") && !has_calls(turn))) {
      if (is_users != is_users_turn) turns.push_back(empty_turn(is_users ? "assistant" : "user"));
      is_users_turn = !is_users;
    }
    turns.push_back(turn);
  }
  return turns;
}

List with_single_calls(const List& messages) {
  List turns;
  for (auto next = messages.begin(); next != messages.end();) {
    const Value& message = *next++;
    if (!has_calls(message) || !field_of(message, "tool_calls").is(Type::list)) {
      turns.push_back(message);
      continue;
    }
    List results;
    while (next != messages.end() && is_tool_result(*next)) results.push_back(*next++);
    for (const List& exchange : exchanges_of(message, results)) {
      turns.insert(turns.end(), exchange.begin(), exchange.end());
    }
  }
  return turns;
}

List with_naming_call_ids(List messages) {
  std::map<std::string, std::string> new_ids;
  std::size_t count = 0;
  for (Value& message : messages) {
    message = with_changed_calls(message, [&](const Value& call) {
      std::string& id = new_ids[text_of(call, "id")];
      id = fmt::format("functions.{}:{}", text_of(function_of(call), "name"), count++);
      return with_field(call, "id", id);
    });
    const auto id = new_ids.find(text_of(message, "tool_call_id"));
    if (is_tool_result(message) && id != new_ids.end()) {
      message = with_field(message, "tool_call_id", id->second);
    }
  }
  return messages;
}

Value with_short_call_ids(const Value& message) {
  return with_changed_calls(with_short_id(message, "tool_call_id"),
                            [](const Value& call) { return with_short_id(call, "id"); });
}

}  // namespace wick
