#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/grammar/bounds.h"

namespace wick::grammar {

/// The start of a number in a reply. Its digits lie in a store, so that it is cheap to copy.
struct NumberText {
  enum class Part : std::uint8_t { kStart, kWhole, kFraction, kExponentSign, kExponent };

  /// Where the store has the digits before the exponent, without leading zeros.
  std::uint32_t begin = 0;
  std::int16_t size = 0;
  /// As a Decimal has it, were there no exponent.
  std::int16_t point = 0;
  std::int16_t exponent = 0;
  std::int16_t part_digits = 0;
  Part part = Part::kStart;
  bool is_negative = false;
  bool has_negative_exponent = false;

  std::string_view digits(const std::string& store) const {
    return {store.data() + begin, static_cast<std::size_t>(size)};
  }

  /// Changes nothing and returns false if `byte` cannot come next in any number. Spoils what the
  /// store has behind this number.
  bool push(char byte, std::string& store) {
    return byte >= '0' && byte <= '9' ? push_digit(byte, store) : push_mark(byte);
  }

 private:
  bool enter(Part next) {
    part = next;
    part_digits = 0;
    return true;
  }

  bool push_mark(char byte) {
    if (part == Part::kStart) return byte == '-' && (is_negative = enter(Part::kWhole));
    if (part == Part::kExponentSign) {
      if (byte == '-') has_negative_exponent = true;
      return (byte == '+' || byte == '-') && enter(Part::kExponent);
    }
    if (part_digits == 0 || part == Part::kExponent) return false;
    if (byte == '.') return part == Part::kWhole && size < kMaxDigits && enter(Part::kFraction);
    return (byte == 'e' || byte == 'E') && enter(Part::kExponentSign);
  }

  bool push_digit(char byte, std::string& store) {
    if (part >= Part::kExponentSign) {
      if (part_digits == kMaxExponentDigits) return false;
      part = Part::kExponent;
      exponent = static_cast<std::int16_t>(10 * exponent + (byte - '0'));
    } else if (size == kMaxDigits || (part == Part::kWhole && part_digits > size)) {
      return false;
    } else if (size > 0 || byte != '0') {
      if (store.size() <= begin + size) store.resize(begin + kMaxDigits);
      store[begin + size++] = byte;
      if (part != Part::kFraction) ++point;
    } else if (part == Part::kFraction) {
      if (point == -kMaxDigits) return false;
      --point;
    }
    if (part == Part::kStart) part = Part::kWhole;
    ++part_digits;
    return true;
  }
};

}  // namespace wick::grammar
