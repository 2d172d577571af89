#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace wick::jinja {

/// Python's str() and repr(). What Python prints with an address, such as a method, is refused.
TracedText str(const Value& value);
TracedText repr(const Value& value);

/// The value as markup: a string with &, <, > and quotes escaped, unless it is markup already.
Value escape(const Value& value);

/// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<TracedText> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

TracedText to_json(const Value& value, const JsonStyle& style);

}  // namespace wick::jinja
