#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "wick/error.h"

namespace wick::tokenization {

/// Returns what `read` does, and puts the name of its file before any error that lacks it.
template <typename Read>
auto naming(std::string_view file, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(fmt::format("{}: ", file))) throw;
    fail("{}: {}", file, error.what());
  }
}

/// Nothing if `text` is not base64.
std::optional<std::string> decode_base64(std::string_view text);

/// A value in a tokenizer's JSON, which may be absent. Reading it as what it is not throws an error
/// that gives its path.
class Field {
 public:
  explicit Field(const nlohmann::json& root) : value_(&root) {}

  /// False if the value is absent or null.
  explicit operator bool() const;
  bool is_zero() const;
  bool is_array() const;
  bool is_object() const;
  bool is_string() const;

  Field operator[](std::string_view key) const;
  /// As `[]`, for a key that comes from the file.
  Field entry(std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  const std::string& string() const;
  std::string string_or(std::string_view fallback) const;
  /// Binary data, which a file spells in base64.
  std::string bytes() const;
  char32_t character() const;
  bool boolean_or(bool fallback) const;
  /// An integer from 0 to `most`.
  std::size_t count(std::int64_t most = INT64_MAX) const;

  /// The value that goes with this string.
  template <typename T>
  T choice(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    for (const auto& [name, value] : choices) {
      if (name == string()) return value;
    }
    unsupported();
  }

  /// Refuses this string by name.
  [[noreturn]] void unsupported() const;
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  Field(const nlohmann::json* value, std::string path) : value_(value), path_(std::move(path)) {}

  [[noreturn]] void expected(std::string_view what) const;

  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace wick::tokenization
