#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/route.h"

// Replies are written as text rather than built as JSON values, since the engine waits meanwhile.
namespace wick::server::openai {

/// With its quotes. It is ASCII, because some clients also split a stream's lines at U+2028.
std::string json_string(std::string_view text);

/// Adds to a list of JSON values or members that lacks its brackets.
void append_item(std::string& list, std::string_view item);

/// {"error": {"message", "type", "param", "code"}}.
std::string error_json(const ApiError& error);

/// `prefix` and 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);
std::int64_t unix_seconds();

}  // namespace wick::server::openai
