#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json_field.h"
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

/// A value in a tokenizer's JSON.
class Field : public JsonField<Field> {
 public:
  using JsonField::JsonField;

  /// As `[]`, for a key that comes from the file.
  Field entry(std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;

  /// Binary data, which a file spells in base64.
  std::string bytes() const;
  char32_t character() const;
  std::size_t count(std::int64_t most = INT64_MAX) const {
    return static_cast<std::size_t>(integer(0, most));
  }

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
  [[noreturn]] void expected(std::string_view what) const;
};

}  // namespace wick::tokenization
