#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "text/grammar/bounds.h"

namespace wick::grammar {
namespace {

constexpr auto kPowersOfTen = [] {
  std::array<std::uint64_t, kMaxDigits + 1> powers = {1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();
constexpr std::uint64_t kAllNines = kPowersOfTen[kMaxDigits] - 1;
constexpr Magnitude kLargest = {kAllNines, kAllNines};
/// From here on a double loses digits, so bounds and bounded numbers are integers.
constexpr std::uint64_t kCoarse = kPowersOfTen[15];

/// The shortest decimal that reads as `value`, cut to kMaxDigits. Rounding to a double is
/// monotonic, so what lies on one side of that decimal never reads as beyond `value`.
Magnitude to_magnitude(double value, bool round_up) {
  if (value >= static_cast<double>(kAllNines)) return {kAllNines + 1, 0};
  if (value >= static_cast<double>(kCoarse)) {
    return {static_cast<std::uint64_t>(round_up ? std::ceil(value) : value), 0};
  }
  std::array<char, 400> digits;  // The smallest double has 324 after its point.
  const char* end =
      std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::fixed)
          .ptr;
  NumberText text;
  const char* next = digits.data();
  while (next != end && text.push(*next)) ++next;
  if (next != end && round_up) ++text.magnitude.fraction;
  return text.magnitude;
}

}  // namespace

bool NumberText::push(char byte) {
  const auto enter = [&](Part next) {
    part = next;
    digits = 0;
    return true;
  };
  if (byte < '0' || byte > '9') {
    if (part == Part::kStart) return byte == '-' && (negative = enter(Part::kWhole));
    if (part == Part::kExponentSign) return (byte == '+' || byte == '-') && enter(Part::kExponent);
    if (digits == 0 || part == Part::kExponent) return false;
    if (byte == '.') return part == Part::kWhole && enter(Part::kFraction);
    return (byte == 'e' || byte == 'E') && enter(Part::kExponentSign);
  }
  const auto digit = static_cast<std::uint64_t>(byte - '0');
  if (part == Part::kStart || part == Part::kWhole) {
    if (digits == kMaxDigits || (digits > 0 && magnitude.whole == 0)) return false;
    part = Part::kWhole;
    magnitude.whole = 10 * magnitude.whole + digit;
  } else if (part == Part::kFraction) {
    if (digits == kMaxDigits) return false;
    magnitude.fraction += digit * kPowersOfTen[kMaxDigits - 1 - digits];
  } else {
    if (digits == kMaxExponentDigits) return false;
    part = Part::kExponent;
  }
  ++digits;
  return true;
}

bool NumberRule::bound(Side side, const OrderedJson& number, bool exclusive) {
  // An upper bound is a lower bound in a mirror.
  const bool mirrored = side == Side::kUpper;
  Interval& above_zero = mirrored ? negative_ : positive_;
  Interval& below_zero = mirrored ? positive_ : negative_;
  double value = mirrored ? -number.get<double>() : number.get<double>();
  if (std::isnan(value)) return false;
  if (exclusive) value = std::nextafter(value, std::numeric_limits<double>::infinity());
  Magnitude size = to_magnitude(std::abs(value), value > 0);
  if (number.is_number_integer() && size.whole >= kCoarse && size <= kLargest) {
    const auto bits = number.get<std::uint64_t>();
    size.whole = number.get<double>() < 0 ? 0 - bits : bits;
    if (exclusive) size.whole = value > 0 ? size.whole + 1 : size.whole - 1;
  }
  if (value > 0) above_zero.low = std::max(above_zero.low, size);
  // Zero is written without a sign.
  if (value > 0 || (value == 0 && !mirrored)) {
    below_zero = {kUnbounded, {}};
  } else {
    below_zero.high = std::min(below_zero.high, size);
  }
  return value <= 0 || size <= kLargest;
}

void NumberRule::keep_multiples(std::uint64_t step) {
  const std::uint64_t factor = step_ == 0 ? 1 : step_ / std::gcd(step_, step);
  step_ = factor > kAllNines / step ? UINT64_MAX : factor * step;
  negative_.low = std::max(negative_.low, {1, 0});
}

void NumberRule::intersect(const NumberRule& other) {
  const auto common = [](const Interval& a, const Interval& b) {
    return Interval{std::max(a.low, b.low), std::min(a.high, b.high)};
  };
  positive_ = common(positive_, other.positive_);
  negative_ = common(negative_, other.negative_);
  if (other.step_ != 0) keep_multiples(other.step_);
}

bool NumberRule::holds_any(bool negative, Magnitude low, Magnitude high) const {
  const Interval& interval = negative ? negative_ : positive_;
  low = std::max(low, interval.low);
  high = std::min(high, interval.high);
  if (step_ != 0) high = {step_ == 1 ? high.whole : high.whole / step_ * step_, 0};
  return low <= high;
}

bool NumberRule::is_empty() const {
  return !holds_any(false, {}, kLargest) && !holds_any(true, {}, kLargest);
}

bool NumberRule::is_alive(const NumberText& text) const {
  const auto [whole, fraction] = text.magnitude;
  if (text.part == NumberText::Part::kWhole) {
    if (text.digits == 0) return holds_any(text.negative, {}, kLargest);
    const int most = whole == 0 ? 0 : kMaxDigits - text.digits;
    for (int more = 0; more <= most; ++more) {
      const std::uint64_t scale = kPowersOfTen[more];
      if (holds_any(text.negative, {whole * scale, 0}, {(whole + 1) * scale - 1, kAllNines})) {
        return true;
      }
    }
    return false;
  }
  if (step_ != 0) return false;
  const Interval& interval = text.negative ? negative_ : positive_;
  if (interval.low == Magnitude{} && interval.high == kUnbounded) return true;
  return text.part == NumberText::Part::kFraction && whole < kCoarse &&
         holds_any(text.negative, text.magnitude,
                   {whole, fraction + kPowersOfTen[kMaxDigits - text.digits] - 1});
}

bool NumberRule::accepts(const NumberText& text) const {
  return text.digits > 0 && holds_any(text.negative, text.magnitude, text.magnitude);
}

}  // namespace wick::grammar
