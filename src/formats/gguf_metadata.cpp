#include "formats/gguf_metadata.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/fail.h"

namespace wick::gguf {
namespace {

enum Kind : std::uint8_t { kInteger = 1, kFloat = 2, kFlag = 4, kText = 8, kArray = 16 };

struct TypeInfo {
  std::string_view name;
  std::int64_t bytes;
  Kind kind;
};

// In the order of the enum.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {"uint8", 1, kInteger},
    {"int8", 1, kInteger},
    {"uint16", 2, kInteger},
    {"int16", 2, kInteger},
    {"uint32", 4, kInteger},
    {"int32", 4, kInteger},
    {"float32", 4, kFloat},
    {"bool", 1, kFlag},
    {"string", 8, kText},
    {"array", 12, kArray},
    {"uint64", 8, kInteger},
    {"int64", 8, kInteger},
    {"float64", 8, kFloat},
});

const TypeInfo& info(Type type) { return kTypes.at(static_cast<std::size_t>(type)); }

struct Expected {
  std::string_view words;
  int kinds;
  bool is_array = false;
};

const Value* find_checked(const Metadata& metadata, std::string_view key,
                          const Expected& expected) {
  const Value* value = metadata.find(key);
  if (value == nullptr) return nullptr;
  const bool is_of_kind = (info(value->type).kind & expected.kinds) != 0 || value->count == 0;
  if (value->is_array != expected.is_array || !is_of_kind) {
    fail("{}: the key {} should hold {}, but holds {}{}; convert the model again",
         metadata.source(), quote(key), expected.words, value->is_array ? "an array of " : "",
         info(value->type).name);
  }
  return value;
}

template <typename T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

/// An unsigned integer that is too large saturates, for the caller's range check to refuse.
std::int64_t integer_at(const Value& value, std::int64_t index) {
  const std::int64_t size = size_of(value.type);
  std::uint64_t bits = 0;
  std::memcpy(&bits, value.bytes.data() + index * size, size);
  if (info(value.type).name.starts_with("int")) {
    const std::int64_t unused = 64 - 8 * size;
    return static_cast<std::int64_t>(bits << unused) >> unused;
  }
  return static_cast<std::int64_t>(
      std::min<std::uint64_t>(bits, std::numeric_limits<std::int64_t>::max()));
}

double number_at(const Value& value, std::int64_t index) {
  const char* at = value.bytes.data() + index * size_of(value.type);
  if (value.type == Type::f32) return load<float>(at);
  return value.type == Type::f64 ? load<double>(at) : static_cast<double>(integer_at(value, index));
}

/// Removes the first text from `bytes`.
std::string_view take_text(std::string_view& bytes) {
  constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
  const std::string_view text = bytes.substr(kLengthBytes, load<std::uint64_t>(&bytes.front()));
  bytes.remove_prefix(kLengthBytes + text.size());
  return text;
}

template <typename Read>
auto elements(const Value* value, Read read) {
  std::vector<decltype(read(*value, 0))> result(value != nullptr ? value->count : 0);
  for (std::int64_t i = 0; i < std::ssize(result); ++i) result[i] = read(*value, i);
  return result;
}

}  // namespace

std::int64_t size_of(Type type) { return info(type).bytes; }

std::vector<std::string_view> Metadata::keys() const {
  std::vector<std::string_view> keys;
  keys.reserve(slots_.size());
  for (const auto& [key, slot] : slots_) keys.emplace_back(key);
  std::ranges::sort(keys, {},
                    [&](std::string_view key) { return slots_.find(key)->second.position; });
  return keys;
}

const Value* Metadata::find(std::string_view key) const {
  const auto slot = slots_.find(key);
  return slot == slots_.end() ? nullptr : &slot->second.value;
}

std::optional<std::int64_t> Metadata::integer(std::string_view key) const {
  const Value* value = find_checked(*this, key, {"an integer", kInteger});
  return value != nullptr ? std::optional(integer_at(*value, 0)) : std::nullopt;
}

std::optional<double> Metadata::number(std::string_view key) const {
  const Value* value = find_checked(*this, key, {"a number", kInteger | kFloat});
  return value != nullptr ? std::optional(number_at(*value, 0)) : std::nullopt;
}

std::optional<bool> Metadata::flag(std::string_view key) const {
  const Value* value = find_checked(*this, key, {"a bool", kFlag});
  return value != nullptr ? std::optional(integer_at(*value, 0) != 0) : std::nullopt;
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const Value* value = find_checked(*this, key, {"a string", kText});
  if (value == nullptr) return std::nullopt;
  std::string_view bytes = value->bytes;
  return take_text(bytes);
}

std::vector<std::int64_t> Metadata::integers(std::string_view key) const {
  return elements(find_checked(*this, key, {"integers", kInteger | kFlag, true}), integer_at);
}

std::vector<double> Metadata::numbers(std::string_view key) const {
  return elements(find_checked(*this, key, {"numbers", kInteger | kFloat, true}), number_at);
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  const Value* value = find_checked(*this, key, {"strings", kText, true});
  std::string_view rest = value != nullptr ? value->bytes : std::string_view();
  return elements(value, [&](const Value&, std::int64_t) { return take_text(rest); });
}

void Metadata::set(std::string_view key, std::string_view text) {
  Value value{Type::text};
  append_text(value.bytes, text);
  set(key, std::move(value));
}

void Metadata::set(std::string_view key, const std::vector<std::string>& texts) {
  Value value{Type::text, true, std::ssize(texts)};
  for (const std::string& text : texts) append_text(value.bytes, text);
  set(key, std::move(value));
}

void Metadata::set(std::string_view key, Value value) {
  const auto [slot, is_new] = slots_.try_emplace(std::string(key));
  if (is_new) slot->second.position = next_position_++;
  slot->second.value = std::move(value);
}

void Metadata::erase(std::string_view key) { slots_.erase(std::string(key)); }

void Metadata::fail_missing(std::string_view key) const {
  fail("{}: the key {} is missing; download or convert the model again", source_, quote(key));
}

void append_text(std::string& bytes, std::string_view text) {
  const std::uint64_t length = text.size();
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
}

}  // namespace wick::gguf
