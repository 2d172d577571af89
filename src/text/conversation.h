#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/value.h"
#include "wick/chat.h"

namespace wick {

/// A chat request, checked and turned into the variables that its template sees.
struct Conversation {
  explicit Conversation(const std::vector<Message>& plain_messages);
  /// From an OpenAI-style request, or from just its list of messages.
  explicit Conversation(std::string_view json);

  /// The value of `messages`, in each spelling that a template may need, the usual one first.
  /// Clients leave out the content of a tool call and send its arguments as a string, while some
  /// templates need an empty content, and most, but not all, need the arguments as a dict.
  std::vector<jinja::Value> spellings;
  /// All the others.
  jinja::Entries variables;
  bool has_tools = false;
};

}  // namespace wick
