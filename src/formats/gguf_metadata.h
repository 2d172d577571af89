#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wick::gguf {

/// In the order of their numbers in a file.
enum class Type : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  array,
  u64,
  i64,
  f64
};

/// The bytes of one number or flag, and the least that a text or an array takes.
std::int64_t size_of(Type type);

/// A value as a file spells it, so that it can be written back unchanged.
struct Value {
  /// Of the elements, if this is an array.
  Type type = Type::u8;
  bool is_array = false;
  std::int64_t count = 1;
  /// Exactly `count` well-formed elements.
  std::string bytes;
};

/// The keys and values of a GGUF file. A getter returns nothing, or no elements, for a key that is
/// absent, and throws an error that names the file and the key if the value is of another kind.
class Metadata {
 public:
  /// `source` names the file in errors.
  explicit Metadata(std::string source = {}) : source_(std::move(source)) {}

  const std::string& source() const { return source_; }
  /// In the order in which they were first set.
  std::vector<std::string_view> keys() const;
  const Value* find(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }

  /// Of any width.
  std::optional<std::int64_t> integer(std::string_view key) const;
  /// A float or an integer.
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  /// Bytes that need not be UTF-8. Views last until their key is changed.
  std::optional<std::string_view> text(std::string_view key) const;

  /// Flags count as 0 and 1.
  std::vector<std::int64_t> integers(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

  /// Other readers insist on a key's exact type, so spell it: `set<std::uint32_t>(key, 2)`.
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  void set(std::string_view key, T value) {
    set(key, Value{type_of<T>(), false, 1, {reinterpret_cast<const char*>(&value), sizeof(T)}});
  }
  template <typename T>
  void set(std::string_view key, const std::vector<T>& values) {
    Value array{type_of<T>(), true, std::ssize(values)};
    for (const T value : values)
      array.bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    set(key, std::move(array));
  }
  void set(std::string_view key, std::string_view text);
  void set(std::string_view key, const std::vector<std::string>& texts);
  void set(std::string_view key, Value value);
  void erase(std::string_view key);

  /// Throws "SOURCE: the key KEY is missing; ...".
  [[noreturn]] void fail_missing(std::string_view key) const;

 private:
  struct Slot {
    std::int64_t position = 0;
    Value value;
  };

  template <typename T>
  static constexpr Type type_of() {
    using enum Type;
    if constexpr (std::same_as<T, bool>) return flag;
    if constexpr (std::floating_point<T>) return sizeof(T) == 4 ? f32 : f64;
    if constexpr (sizeof(T) == 1) return std::signed_integral<T> ? i8 : u8;
    if constexpr (sizeof(T) == 2) return std::signed_integral<T> ? i16 : u16;
    if constexpr (sizeof(T) == 4) return std::signed_integral<T> ? i32 : u32;
    return std::signed_integral<T> ? i64 : u64;
  }

  std::string source_;
  std::map<std::string, Slot, std::less<>> slots_;
  std::int64_t next_position_ = 0;
};

/// Appends a text as a file spells it: its length, then its bytes.
void append_text(std::string& bytes, std::string_view text);

}  // namespace wick::gguf
