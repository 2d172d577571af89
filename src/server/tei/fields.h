#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/json_field.h"
#include "server/route.h"
#include "wick/tokenizer.h"

namespace wick::server::tei {

Json parse_body(const HttpRequest& request);

/// A value in a request. What it is not gets a 422.
class Field : public JsonField<Field> {
 public:
  using JsonField::JsonField;

  /// A member that has to be there.
  Field at(std::string_view key) const;
  std::vector<TokenId> ids() const;
  /// The items of an array that has from 1 to `most` of them.
  std::vector<Field> batch(std::int64_t most) const;
  /// Whether this is an array that starts with a number, as one text's ids do.
  bool holds_ids() const;

  [[noreturn]] void expected(std::string_view what) const;
  /// Throws TEI's 400.
  [[noreturn]] void reject_as_empty() const;
};

}  // namespace wick::server::tei
