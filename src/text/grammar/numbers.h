#pragma once

#include <compare>
#include <cstdint>

#include "formats/json.h"

namespace wick::grammar {

/// The exact size of a number with up to kMaxDigits on each side of its point.
struct Magnitude {
  std::uint64_t whole = 0;
  std::uint64_t fraction = 0;

  auto operator<=>(const Magnitude&) const = default;
};

/// The start of a number in a reply.
struct NumberText {
  enum class Part : std::uint8_t { kStart, kWhole, kFraction, kExponentSign, kExponent };

  /// Of the digits before the exponent.
  Magnitude magnitude;
  Part part = Part::kStart;
  /// In this part.
  std::uint8_t digits = 0;
  bool negative = false;

  /// Changes nothing and returns false if `byte` cannot come next in any number.
  bool push(char byte);
};

/// A set of numbers. A reply's digits are compared exactly, with bounds that are drawn so that the
/// nearest double keeps them too.
class NumberRule {
 public:
  enum class Side { kLower, kUpper };

  /// Returns false if the bound leaves only numbers with too many digits.
  [[nodiscard]] bool bound(Side side, const OrderedJson& number, bool exclusive);
  /// Keeps the multiples of a positive integer.
  void keep_multiples(std::uint64_t step);
  void intersect(const NumberRule& other);

  bool is_empty() const;
  /// Whether `text` starts one of the numbers.
  bool is_alive(const NumberText& text) const;
  bool accepts(const NumberText& text) const;

 private:
  static constexpr Magnitude kUnbounded = {UINT64_MAX, 0};

  struct Interval {
    Magnitude low;
    Magnitude high = kUnbounded;
  };

  /// Whether a number with this sign lies from `low` to `high`.
  bool holds_any(bool negative, Magnitude low, Magnitude high) const;

  Interval positive_;
  Interval negative_;
  std::uint64_t step_ = 0;  // If not 0, only integers are written.
};

}  // namespace wick::grammar
