#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wick {

/// An object in a configuration file. Every value is checked as it is read, and a fault names the
/// file, the key, what was found and what was expected. A null counts as a key that is left out.
class Config {
 public:
  template <typename T>
  struct Range {
    T min, max;
  };

  static Config open(const std::filesystem::path& path);
  /// For a file that holds a list of objects.
  static std::vector<Config> open_list(const std::filesystem::path& path);

  bool has(std::string_view key) const;
  /// Whether the key is there, and null.
  bool is_null(std::string_view key) const;
  bool is_object(std::string_view key) const;
  bool is_text(std::string_view key) const;
  /// Whether the key asks for nothing: it is left out, false, empty, or that number.
  bool is_neutral(std::string_view key, double number) const;
  /// The first of these keys that is there, or else the very first.
  std::string_view spelling(std::initializer_list<std::string_view> keys) const;

  // A key that is left out gives `fallback`, and is an error without one.

  std::int64_t integer(std::string_view key, Range<std::int64_t> range,
                       std::optional<std::int64_t> fallback = {}) const;
  double number(std::string_view key, Range<double> range,
                std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  // A key that is left out gives an empty list or object. A lone value counts as a list of one.

  std::vector<std::int64_t> integers(std::string_view key, Range<std::int64_t> range) const;
  std::vector<double> numbers(std::string_view key, Range<double> range) const;
  std::vector<std::string> texts(std::string_view key) const;
  Config object(std::string_view key) const;
  /// For lists in lists: as an object whose keys are "0", "1" and so on.
  Config list(std::string_view key) const;
  bool empty() const;
  std::vector<std::string> keys() const;
  /// The same object, as if it lacked a key.
  Config without(std::string_view key) const;

  /// Throws "<file>: <key> <complaint>".
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;
  /// Refuses a value by name, and asks for a model with one of the `choices`.
  [[noreturn]] void unsupported(std::string_view key, std::string_view value,
                                std::string_view choices) const;

 private:
  Config(std::shared_ptr<const nlohmann::json> object, std::string location);

  const nlohmann::json* find(std::string_view key) const;
  std::vector<const nlohmann::json*> elements(std::string_view key) const;
  std::int64_t to_integer(std::string_view key, const nlohmann::json* value,
                          Range<std::int64_t> range) const;
  double to_number(std::string_view key, const nlohmann::json* value, Range<double> range) const;
  std::string to_text(std::string_view key, const nlohmann::json* value) const;
  [[noreturn]] void mismatch(std::string_view key, const nlohmann::json* value,
                             std::string_view expected) const;

  std::shared_ptr<const nlohmann::json> object_;
  /// What precedes a key in messages: the file, and the keys that lead here.
  std::string location_;
};

}  // namespace wick
