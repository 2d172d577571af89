#include "chat/call_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "chat/argument_values.h"

namespace wick {
namespace {

/// For what is passed over, such as a call's id.
constexpr std::size_t kMaxAsideBytes = 128;
constexpr std::string_view kNameEnds = " \t\r\n<>[](){}\",=`";

class CallReader {
 public:
  CallReader(std::string_view text, const CallRules& rules)
      : text_(text), cursor_(text), rules_(rules), syntax_(rules.syntax) {}

  CallReading read() {
    CallReading reading;
    if (cursor_.take(syntax_.before_calls)) read_list(reading);
    reading.needs_more = cursor_.needs_more() || has_open_value_;
    return reading;
  }

 private:
  void read_list(CallReading& reading) {
    for (;;) {
      reading.last_start = cursor_.position();
      std::optional<ToolCall> call = syntax_.is_object() ? read_object_call() : read_named_call();
      if (!call || !try_parse_json(call->arguments).is_object()) return;
      call->arguments = typed_arguments(call->arguments, parameters_of(call->name));
      const bool is_closed = cursor_.take(syntax_.close) || sees_next_call();
      // Models do leave out the last closing marker, and a stop string may have taken it.
      const bool is_cut = !is_closed && cursor_.needs_more();
      if (!is_closed && !is_cut && !syntax_.is_list) return;
      reading.calls.push_back(*std::move(call));
      reading.size = is_cut ? text_.size() : cursor_.position();
      if (is_closed || is_cut) return;
      cursor_.take(",");
    }
  }

  const OrderedJson& parameters_of(const std::string& tool) const {
    static const OrderedJson kUnknown;
    const auto known = rules_.tools.find(tool);
    return known != rules_.tools.end() ? known->second : kUnknown;
  }

  /// That closes a call too, if the call has an end of its own to tell it from a mention.
  bool sees_next_call() {
    if (syntax_.after_arguments.empty()) return false;
    return cursor_.sees(syntax_.open) ||
           (syntax_.may_lack_open && cursor_.sees(syntax_.before_name));
  }

  std::optional<ToolCall> read_object_call() {
    if (!cursor_.take("{")) return std::nullopt;
    ToolCall call;
    do {
      const std::optional<std::string> key = read_literal(cursor_);
      if (!key || !cursor_.take(":") || !read_member(*key, call)) return std::nullopt;
    } while (cursor_.take(","));
    if (!cursor_.take("}") || call.name.empty()) return std::nullopt;
    if (call.arguments.empty() && !syntax_.is_bare()) call.arguments = "{}";
    return call;
  }

  bool read_member(std::string_view key, ToolCall& call) {
    // Models mix the two keys up.
    const bool is_arguments = key == R"("arguments")" || key == R"("parameters")";
    const bool is_ignored = key == R"("id")" || key == R"("type")";
    if (!is_arguments && !is_ignored && key != R"("name")") return false;
    const std::optional<std::string> value = read_literal(cursor_);
    if (!value || is_ignored) return value.has_value();
    const Json text = value->starts_with('"') ? try_parse_json(*value) : Json();
    std::string& field = is_arguments ? call.arguments : call.name;
    if (!field.empty() || (!is_arguments && !text.is_string())) return false;
    field = text.is_string() ? text.get<std::string>() : *value;
    return true;
  }

  std::optional<ToolCall> read_named_call() {
    if (!cursor_.take(syntax_.before_name) && !syntax_.may_lack_before_name) return std::nullopt;
    cursor_.take_spaces();
    const std::string name(
        cursor_.take_before(std::string(kNameEnds).append(syntax_.after_name.substr(0, 1))));
    if (name.empty() || !pass_to_arguments()) return std::nullopt;
    cursor_.take_spaces();
    std::optional<std::string> arguments;
    if (cursor_.peek() == '{') {
      arguments = read_literal(cursor_, syntax_.arguments.verbatim_quote);
    } else if (syntax_.arguments.is_itemized()) {
      arguments = read_items(name);
    }
    if (!arguments || cursor_.needs_more()) return std::nullopt;
    if (!cursor_.take(syntax_.after_arguments) && !cursor_.sees(syntax_.close)) return std::nullopt;
    return ToolCall{name, *std::move(arguments)};
  }

  bool pass_to_arguments() {
    if (syntax_.before_arguments.empty()) return cursor_.take(syntax_.after_name);
    const auto aside = cursor_.take_through(syntax_.before_arguments, kMaxAsideBytes);
    // Otherwise these are the arguments of the next call.
    return aside && aside->find(syntax_.open) == std::string_view::npos;
  }

  std::optional<std::string> read_items(const std::string& tool) {
    const ArgumentSyntax& items = syntax_.arguments;
    std::vector<std::pair<std::string_view, std::string>> written;
    while (cursor_.take(items.before_key)) {
      cursor_.take_spaces();
      const std::string_view key =
          without_outer_spaces(cursor_.take_before(fmt::format("\n<){}", items.after_key.front())));
      if (key.empty()) break;
      if (!cursor_.take(items.after_key)) return std::nullopt;
      std::optional<std::string> value = items.is_untyped() ? read_text() : read_literal(cursor_);
      if (!value) return std::nullopt;
      written.emplace_back(key, *std::move(value));
      cursor_.take(",");
    }
    if (cursor_.needs_more()) return std::nullopt;

    const OrderedJson& parameters = parameters_of(tool);
    std::string members;
    for (const auto& [key, value] : written) {
      members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", json_string(key),
                             items.is_untyped() ? typed_value(value, key, parameters) : value);
    }
    return '{' + members + '}';
  }

  std::optional<std::string> read_text() {
    const ArgumentSyntax& items = syntax_.arguments;
    if (!cursor_.take_through(items.before_value, kMaxAsideBytes)) return std::nullopt;
    std::optional<std::string_view> text = take_value();
    if (!text) return std::nullopt;
    if (text->starts_with(items.padding)) text->remove_prefix(items.padding.size());
    if (text->ends_with(items.padding)) text->remove_suffix(items.padding.size());
    return std::string(*text);
  }

  /// A value may hold any marker. So another one ends it only if its own is missing: if that does
  /// not come before the next key, or at all.
  std::optional<std::string_view> take_value() {
    const ArgumentSyntax& items = syntax_.arguments;
    const std::string_view rest = text_.substr(cursor_.position());
    const std::string_view value = rest.substr(0, rest.find(items.after_value));
    const bool has_end = value.size() < rest.size();
    std::size_t size = value.find(std::string(items.padding).append(items.before_key));
    if (has_end && size == std::string_view::npos) return cursor_.take_through(items.after_value);
    has_open_value_ = has_open_value_ || size == std::string_view::npos;
    for (const std::string_view end : {syntax_.after_arguments, syntax_.close}) {
      if (!end.empty()) size = std::min(size, value.find(without_outer_spaces(end)));
    }
    if (size == std::string_view::npos) return std::nullopt;
    return cursor_.take_bytes(size);
  }

  std::string_view text_;
  TextCursor cursor_;
  const CallRules& rules_;
  const CallSyntax& syntax_;
  /// Whether a value's end marker may yet come.
  bool has_open_value_ = false;
};

}  // namespace

CallReading read_calls(std::string_view text, const CallRules& rules) {
  return CallReader(text, rules).read();
}

}  // namespace wick
