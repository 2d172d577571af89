#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "wick/dtype.h"
#include "wick/error.h"
#include "wick/shape.h"

namespace wick {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
void emit_warning(fmt::string_view format, fmt::format_args args);

/// Throws an Error. Start with the op or file: `fail("matmul: cannot multiply {} by {}", a, b)`.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(format, fmt::make_format_args(args...));
}

/// Passes a message to the warning handler.
template <typename... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... args) {
  emit_warning(format, fmt::make_format_args(args...));
}

/// Throws "PATH: cannot ACTION: REASON".
[[noreturn]] void fail_file(const std::filesystem::path& path, std::string_view action,
                            std::error_code error);

/// Writes control characters as \xNN, so that they cannot act on a terminal or split a log line.
std::string escape_controls(std::string_view text);

/// Text from a user or a file, fit for a message: in quotes, cut short, control characters escaped.
std::string quote(std::string_view text);

/// The texts in a range, or what `name` makes of its items, with `separator` between them.
template <typename Range, typename Name = std::identity>
std::string listed(const Range& items, std::string_view separator = ", ", Name name = {}) {
  std::string text;
  std::string_view between;
  for (const auto& item : items) {
    text.append(std::exchange(between, separator)).append(std::invoke(name, item));
  }
  return text;
}

/// "512 B", "1.5 GiB".
std::string format_bytes(std::int64_t bytes);

/// A path in UTF-8, with control characters escaped.
std::string to_string(const std::filesystem::path& path);

template <typename T>
struct ToStringFormatter : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    // Not fmt::format_to, which Clang 19 cannot link against a fmt 9 that GCC built.
    auto out = context.out();
    for (const char c : to_string(value)) *out++ = c;
    return out;
  }
};

}  // namespace wick

template <>
struct fmt::formatter<wick::DType> : wick::ToStringFormatter<wick::DType> {};
template <>
struct fmt::formatter<wick::Shape> : wick::ToStringFormatter<wick::Shape> {};
template <>
struct fmt::formatter<std::filesystem::path> : wick::ToStringFormatter<std::filesystem::path> {};
