#include "server/tei/fields.h"

#include <limits>

#include "core/fail.h"

namespace wick::server::tei {

Json parse_body(const HttpRequest& request) {
  try {
    return parse_json(request.body, "the request's body");
  } catch (const Error& error) {
    throw ApiError(400, error.what());
  }
}

Field Field::at(std::string_view key) const {
  object();
  Field member = (*this)[key];
  if (!member) throw ApiError(422, fmt::format("missing field `{}`", member.path()));
  return member;
}

std::vector<TokenId> Field::ids() const {
  if (!json().is_array()) expected("an array of token ids");
  if (json().empty()) reject_as_empty();
  return token_ids(std::int64_t{std::numeric_limits<TokenId>::max()} + 1);
}

std::vector<Field> Field::batch(std::int64_t most) const {
  if (json().is_array() && json().empty()) reject_as_empty();
  if (json().is_array() && std::ssize(json()) > most) {
    throw ApiError(422, fmt::format("`{}`: batch size {} > maximum allowed batch size {}; "
                                    "send fewer, or raise --max-client-batch-size",
                                    path(), json().size(), most));
  }
  return items();
}

bool Field::holds_ids() const {
  return json().is_array() && !json().empty() && json().front().is_number();
}

void Field::expected(std::string_view what) const {
  const std::string subject = path().empty() ? "the request's body" : fmt::format("`{}`", path());
  throw ApiError(422, fmt::format("{}: expected {}, found {}", subject, what, found()));
}

void Field::reject_as_empty() const {
  throw ApiError(400, fmt::format("`{}` cannot be empty", path()), "", "Empty");
}

}  // namespace wick::server::tei
