#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json_field.h"
#include "wick/tokenizer.h"

namespace wick::server {

/// A value in a request. What it is not gets a 400.
class Field : public JsonField<Field, OrderedJson> {
 public:
  using JsonField::JsonField;

  /// None if this is absent.
  std::vector<Field> items(std::size_t most) const;

  /// For the `type` of something of which one kind is supported.
  void expect_type(std::string_view supported) const;
  /// `reason` follows the path in the message.
  [[noreturn]] void refuse(std::string_view reason, std::string code = "invalid_value") const;
  [[noreturn]] void expected(std::string_view what) const;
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

}  // namespace wick::server
