#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/text_cursor.h"
#include "formats/json.h"

// Turning the values in a tool call into JSON text.
namespace wick {

/// Discarded unless `text` is JSON.
Json try_parse_json(std::string_view text);

std::string json_string(std::string_view text);

/// Reads a value in the notation of JSON or Python, or with an ArgumentSyntax's `verbatim_quote`.
/// JSON stays as it is written. Only the words and strings are checked, and not their order.
std::optional<std::string> read_literal(TextCursor& cursor, std::string_view verbatim_quote = {});

/// The value that `text` stands for as the argument `key` of a tool with these `parameters`. It is
/// a string unless it spells another type that the schema allows.
std::string typed_value(std::string_view text, std::string_view key, const OrderedJson& parameters);

/// `arguments` is a valid JSON object. A value in it whose type the schema does not allow gains or
/// loses its quotes, if that gives one that it does. All else stays as it is written.
std::string typed_arguments(std::string_view arguments, const OrderedJson& parameters);

}  // namespace wick
