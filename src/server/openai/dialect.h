#pragma once

#include <optional>

#include "server/openai/reply_parser.h"
#include "wick/chat.h"
#include "wick/tokenizer.h"

namespace wick::server::openai {

/// How a model calls tools.
struct Dialect {
  /// Learns it from how the template prints a made-up conversation, since a template's source
  /// may mention a marker and yet use it in another way.
  Dialect(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  /// Nothing if the model is not shown tools, or calls them in a form that is not supported.
  std::optional<CallSyntax> calls;
};

}  // namespace wick::server::openai
