#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "wick/tokenizer.h"

namespace wick::server::openai {

/// A value in a request, which may be absent. Reading it as what it is not throws a 400 that
/// gives its path. A lookup takes linear time, so keys are looked up by name, never in a loop.
class Field {
 public:
  Field(const OrderedJson* value, std::string path) : value_(value), path_(std::move(path)) {}

  /// False if the value is absent or null.
  explicit operator bool() const { return !json().is_null(); }
  const OrderedJson& json() const;
  const std::string& path() const { return path_; }

  /// Absent if this is.
  Field operator[](std::string_view key) const;
  /// None if this is absent.
  std::vector<Field> items(std::size_t most) const;

  const OrderedJson& object() const;
  const std::string& string() const;
  bool boolean_or(bool fallback) const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  std::int64_t integer_or(std::int64_t fallback, std::int64_t least, std::int64_t most) const;
  float number_or(float fallback, double least, double most) const;
  std::vector<TokenId> token_ids(std::int64_t vocabulary) const;

  /// `reason` follows the path in the message.
  [[noreturn]] void refuse(std::string_view reason, std::string code = "invalid_value") const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  Field item(std::size_t index) const;

  const OrderedJson* value_;
  std::string path_;
};

/// A request's JSON object, which remembers the fields that have been read.
class Body {
 public:
  explicit Body(std::string_view text);

  /// `key` has to outlive this.
  Field take(std::string_view key);
  /// The same for a field with a second name, which counts only without the first.
  Field take(std::string_view key, std::string_view alias);
  /// Refuses a field that was not taken, if it is known to change the result.
  void refuse_unsupported() const;

 private:
  OrderedJson json_;
  std::set<std::string_view> taken_;
};

}  // namespace wick::server::openai
