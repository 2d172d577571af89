#include "text/tokenizer/field.h"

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

Field Field::entry(std::string_view key) const {
  const auto member = object().find(key);
  return {member != json().end() ? &*member : nullptr, fmt::format("{}[{}]", path(), quote(key))};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> all;
  for (const auto& member : object().items()) all.emplace_back(member.key(), entry(member.key()));
  return all;
}

std::string Field::bytes() const {
  if (json().is_binary()) return {json().get_binary().begin(), json().get_binary().end()};
  std::optional<std::string> bytes = decode_base64(string());
  if (!bytes) refuse("not valid base64");
  return *std::move(bytes);
}

char32_t Field::character() const {
  if (count_chars(string()) != 1) expected("one character");
  return char_at(string(), 0).code;
}

void Field::unsupported() const { refuse(fmt::format("{} is not supported", quote(string()))); }

void Field::refuse(std::string_view reason) const {
  fail("{}{}{}", path(), path().empty() ? "" : ": ", reason);
}

void Field::expected(std::string_view what) const {
  refuse(fmt::format("must be {}, but is {}", what, found()));
}

}  // namespace wick::tokenization
