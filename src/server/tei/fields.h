#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "server/route.h"
#include "wick/tokenizer.h"

namespace wick::server::tei {

Json parse_body(const HttpRequest& request);

/// A value in a request, with the name that errors call it by. What it is not gets a 422.
class Field {
 public:
  explicit Field(const Json& value, std::string name = {})
      : value_(&value), name_(std::move(name)) {}

  const Json& json() const { return *value_; }
  const std::string& name() const { return name_; }

  /// A member that is null counts as absent.
  std::optional<Field> find(const char* key) const;
  Field at(const char* key) const;
  bool flag(const char* key, bool fallback) const;

  const std::string& text() const;
  std::int64_t count() const;
  std::vector<TokenId> ids() const;
  /// The items of an array that has from 1 to `most` of them.
  std::vector<Field> batch(std::int64_t most) const;
  /// Whether this is an array that starts with a number, as one text's ids do.
  bool holds_ids() const;

  [[noreturn]] void reject(std::string_view expected) const;
  /// Throws TEI's 400.
  [[noreturn]] void reject_as_empty() const;

 private:
  Field item(std::size_t index) const;
  std::string member_name(const char* key) const;

  const Json* value_;
  std::string name_;
};

}  // namespace wick::server::tei
