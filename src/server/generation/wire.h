#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Replies are written as text rather than built as JSON values, since the engine waits meanwhile.
namespace wick::server {

/// With its quotes. It is ASCII, because some clients also split a stream's lines at U+2028.
std::string json_string(std::string_view text);

/// Adds to a list of JSON values or members that lacks its brackets.
void append_item(std::string& list, std::string_view item);

/// A server-sent event with a name, which its data repeats as "type" before `members`.
std::string typed_event(std::string_view type, std::string_view members);

/// `prefix` and 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);
std::int64_t unix_seconds();

}  // namespace wick::server
