#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "text/jinja/value.h"
#include "wick/chat.h"

namespace wick {

/// The variables that turn reasoning on and off: that of most templates, and DeepSeek-V3.1's.
inline constexpr std::array kReasoningSwitches{"enable_thinking", "thinking"};

/// A chat request, checked and turned into a template's values, whose text knows its origin.
struct Conversation {
  /// The library's own, whose tools have been checked. An empty effort is none.
  explicit Conversation(const std::vector<Message>& turns, const std::vector<Tool>& tools = {},
                        std::string_view effort = {});
  /// From an OpenAI-style request, or from just its list of messages.
  explicit Conversation(std::string_view json);

  /// `variables`, after those that ask for reasoning, with `effort` for `reasoning_effort`.
  jinja::Entries variables_at(const jinja::Value& effort) const;

  /// Dicts with a role. Each text part is a dict with a type and a text.
  jinja::List messages;
  /// None unless it is given.
  jinja::Value reasoning_effort;
  /// All the others.
  jinja::Entries variables;
  bool has_tools = false;
  /// Whether the reply goes on from the last message, which is the assistant's, and a string.
  bool continues = false;
};

jinja::Value to_template_value(const OrderedJson& json);
/// None if the key is missing, or if `dict` is no dict.
jinja::Value field_of(const jinja::Value& dict, std::string_view key);
jinja::Value with_field(const jinja::Value& dict, const char* key, jinja::Value value);
/// By its role, which has to be a string.
bool is_tool_result(const jinja::Value& message);
/// Whether a content is a list of text parts. A tool's result may also be any other JSON.
bool has_text_parts(const jinja::Value& content);

}  // namespace wick
