#include "text/tokenizer/field.h"

#include "core/fail.h"
#include "formats/json.h"
#include "text/tokenizer/unicode.h"

namespace wick::tokenization {

std::optional<std::string> decode_base64(std::string_view text) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int bit_count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = kAlphabet.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    bits = bits << 6 | value;
    bit_count += 6;
    if (bit_count >= 8) bytes.push_back(static_cast<char>(bits >> (bit_count -= 8)));
  }
  return bytes;
}

Field::operator bool() const { return value_ != nullptr && !value_->is_null(); }

bool Field::is_zero() const { return *this && value_->is_number() && value_->get<double>() == 0; }

bool Field::is_array() const { return *this && value_->is_array(); }

bool Field::is_object() const { return *this && value_->is_object(); }

bool Field::is_string() const { return *this && value_->is_string(); }

Field Field::operator[](std::string_view key) const {
  if (!is_object()) expected("an object");
  const auto found = value_->find(key);
  return {found != value_->end() ? &*found : nullptr,
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

Field Field::entry(std::string_view key) const {
  return {(*this)[key].value_, fmt::format("{}[{}]", path_, quote(key))};
}

std::vector<Field> Field::items() const {
  if (!is_array()) expected("a list");
  std::vector<Field> items;
  for (const Json& item : *value_) {
    items.push_back({&item, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!is_object()) expected("an object");
  std::vector<std::pair<std::string, Field>> members;
  for (const auto& member : value_->items()) {
    members.emplace_back(member.key(),
                         Field(&member.value(), fmt::format("{}[{}]", path_, quote(member.key()))));
  }
  return members;
}

const std::string& Field::string() const {
  if (!is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::string_or(std::string_view fallback) const {
  return *this ? string() : std::string(fallback);
}

std::string Field::bytes() const {
  if (*this && value_->is_binary()) {
    return {value_->get_binary().begin(), value_->get_binary().end()};
  }
  std::optional<std::string> bytes = decode_base64(string());
  if (!bytes) refuse("not valid base64");
  return *std::move(bytes);
}

char32_t Field::character() const {
  if (count_chars(string()) != 1) expected("one character");
  return char_at(string(), 0).code;
}

bool Field::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) expected("true or false");
  return value_->get<bool>();
}

std::size_t Field::count(std::int64_t most) const {
  const std::int64_t value =
      *this && value_->is_number_integer() ? value_->get<std::int64_t>() : -1;
  if (value < 0 || value > most) expected(fmt::format("an integer from 0 to {}", most));
  return static_cast<std::size_t>(value);
}

void Field::unsupported() const { refuse(fmt::format("{} is not supported", quote(string()))); }

void Field::refuse(std::string_view reason) const {
  fail("{}{}{}", path_, path_.empty() ? "" : ": ", reason);
}

void Field::expected(std::string_view what) const {
  std::string found = "nothing";
  if (value_ != nullptr) {
    found = value_->is_string()       ? quote(string())
            : value_->is_structured() ? fmt::format("an {}", value_->type_name())
                                      : value_->dump();
  }
  refuse(fmt::format("expected {}, found {}", what, found));
}

}  // namespace wick::tokenization
