#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace wick::grammar {

/// The exact size of a number: 0.`digits` times 10 to the power of `point`.
struct Decimal {
  /// Beyond the point of any number that can be written.
  static constexpr int kFarPoint = 10'000;

  int point = -kFarPoint;
  /// With no zero at either end, so that the members compare as the sizes do.
  std::string digits;

  static Decimal infinity() { return {kFarPoint, "1"}; }
  /// These `digits` may have zeros at their ends.
  static Decimal of(int point, std::string_view digits);
  static Decimal of_integer(std::string_view digits);
  /// The shortest that reads as `size`.
  static Decimal shortest(double size);
  /// All the digits of `size`, which is an integer.
  static Decimal exact(double size);

  bool is_zero() const { return digits.empty(); }
  bool is_integer() const { return is_zero() || std::ssize(digits) <= point; }
  /// An integer, plus or minus a tenth.
  Decimal just_above() const;
  Decimal just_below() const;

  std::strong_ordering operator<=>(const Decimal&) const = default;
};

/// The distance between multiples: `factor` times 10 to the power of `exponent`.
struct Step {
  /// A remainder times ten still fits 64 bits.
  static constexpr std::uint64_t kMaxFactor = 1'000'000'000'000'000'000;

  std::uint64_t factor = 1;
  int exponent = 0;

  /// Nothing if it has too many digits.
  static std::optional<Step> of(const Decimal& size);

  /// The least multiple that is not below `size`.
  Decimal round_up(Decimal size) const;
};

/// Nothing if it has too many digits.
std::optional<Step> common_multiple(Step a, Step b);

}  // namespace wick::grammar
