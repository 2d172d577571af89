#pragma once

#include <string_view>

#include "text/marker_scanner.h"

// The text with which models set off their calls.
namespace wick::server::openai {

/// How a model writes a call: a JSON object with a "name" and arguments, between two markers.
struct CallSyntax {
  std::string_view open;
  /// If there is none, a call that starts the reply or follows another needs no `open` either.
  std::string_view close;
  std::string_view arguments_key;
};

inline constexpr CallSyntax kHermesCalls{"<tool_call>", "</tool_call>", "arguments"};
inline constexpr CallSyntax kLlamaCalls{"<|python_tag|>", "", "parameters"};

}  // namespace wick::server::openai
