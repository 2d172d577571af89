#pragma once

#include <optional>
#include <string_view>

#include "server/openai/reply_parser.h"
#include "wick/chat.h"
#include "wick/tokenizer.h"

namespace wick::server::openai {

/// How a model writes what is more than content.
struct Dialect {
  /// Learns it from how the template prints a made-up conversation, since a template's source
  /// may mention a marker and yet use it in another way.
  Dialect(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  Reasoning reasoning_after(std::string_view prompt) const;

  /// Nothing if the model is not shown tools, or calls them in a form that is not supported.
  std::optional<CallSyntax> calls;
  bool reasons = false;
};

}  // namespace wick::server::openai
