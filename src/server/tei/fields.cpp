#include "server/tei/fields.h"

#include <limits>

#include "core/fail.h"

namespace wick::server::tei {
namespace {

template <typename Integer>
bool is_count_in(const Json& value) {
  constexpr auto kLargest = static_cast<std::uint64_t>(std::numeric_limits<Integer>::max());
  return value.is_number_unsigned() && value.get<std::uint64_t>() <= kLargest;
}

std::string describe(const Json& value) {
  if (value.is_string()) return quote(value.get_ref<const std::string&>());
  if (value.is_array()) return fmt::format("an array of {}", value.size());
  return value.is_object() ? "an object" : value.dump();
}

}  // namespace

Json parse_body(const HttpRequest& request) {
  try {
    return parse_json(request.body, "the request's body");
  } catch (const Error& error) {
    throw ApiError(400, error.what());
  }
}

std::optional<Field> Field::find(const char* key) const {
  if (!value_->is_object()) reject("an object");
  const auto member = value_->find(key);
  if (member == value_->end() || member->is_null()) return std::nullopt;
  return Field(*member, member_name(key));
}

Field Field::at(const char* key) const {
  if (std::optional<Field> member = find(key)) return *member;
  throw ApiError(422, fmt::format("missing field `{}`", member_name(key)));
}

bool Field::flag(const char* key, bool fallback) const {
  const std::optional<Field> member = find(key);
  if (!member) return fallback;
  if (!member->json().is_boolean()) member->reject("true or false");
  return member->json().get<bool>();
}

const std::string& Field::text() const {
  if (!value_->is_string()) reject("a string");
  return value_->get_ref<const std::string&>();
}

std::int64_t Field::count() const {
  if (!is_count_in<std::int64_t>(*value_)) reject("a whole number that is not negative");
  return value_->get<std::int64_t>();
}

std::vector<TokenId> Field::ids() const {
  if (!value_->is_array()) reject("an array of token ids");
  if (value_->empty()) reject_as_empty();
  std::vector<TokenId> ids;
  for (const Json& id : *value_) {
    if (!is_count_in<TokenId>(id)) item(ids.size()).reject("a token id");
    ids.push_back(id.get<TokenId>());
  }
  return ids;
}

std::vector<Field> Field::batch(std::int64_t most) const {
  if (!value_->is_array()) reject("an array");
  if (value_->empty()) reject_as_empty();
  if (std::ssize(*value_) > most) {
    throw ApiError(422, fmt::format("`{}`: batch size {} > maximum allowed batch size {}; "
                                    "send fewer, or raise --max-client-batch-size",
                                    name_, value_->size(), most));
  }
  std::vector<Field> items;
  items.reserve(value_->size());
  for (std::size_t i = 0; i < value_->size(); ++i) items.push_back(item(i));
  return items;
}

bool Field::holds_ids() const {
  return value_->is_array() && !value_->empty() && value_->front().is_number();
}

void Field::reject(std::string_view expected) const {
  const std::string subject = name_.empty() ? "the request's body" : fmt::format("`{}`", name_);
  throw ApiError(422,
                 fmt::format("{}: expected {}, found {}", subject, expected, describe(*value_)));
}

void Field::reject_as_empty() const {
  throw ApiError(400, fmt::format("`{}` cannot be empty", name_), "", "Empty");
}

Field Field::item(std::size_t index) const {
  return Field((*value_)[index], fmt::format("{}[{}]", name_, index));
}

std::string Field::member_name(const char* key) const {
  return name_.empty() ? key : fmt::format("{}.{}", name_, key);
}

}  // namespace wick::server::tei
