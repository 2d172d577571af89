#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace wick::tokenization {

/// A value in tokenizer.json, which may be absent. Reading it as what it is not throws an error
/// that gives its path.
class Field {
 public:
  explicit Field(const nlohmann::json& root) : value_(&root) {}

  /// False if the value is absent or null.
  explicit operator bool() const;
  bool is_zero() const;
  bool is_array() const;

  Field operator[](std::string_view key) const;
  /// As `[]`, for a key that comes from the file.
  Field entry(std::string_view key) const;
  std::vector<Field> items() const;

  const std::string& string() const;
  std::string string_or(std::string_view fallback) const;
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
