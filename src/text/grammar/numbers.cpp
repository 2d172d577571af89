#include "text/grammar/numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace wick::grammar {
namespace {

using DoubleLimits = std::numeric_limits<double>;
using NumberPart = NumberText::Part;

constexpr int kMaxExponent = 999;
static_assert(kMaxExponentDigits == 3);

/// Whether a double may stand for an integer that had too many digits to be parsed. If it is a
/// power of two, that is taken to be meant.
bool has_lost_digits(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) != 0.5 && exponent >= 64;
}

/// `value` is the bound as a double, and negated if it is an upper one.
void bound_integers(NumberSet& integers, const NumberBound& bound, double value) {
  Decimal size = size_of(*bound.number);
  bool is_exclusive = bound.is_exclusive;
  if (bound.number->is_number_float() && size.is_integer() &&
      std::ssize(size.digits) > DoubleLimits::digits10) {
    if (has_lost_digits(value)) {
      value = std::nextafter(value, -DoubleLimits::infinity());
      is_exclusive = true;
    }
    size = Decimal::exact(std::abs(value));
  }
  if (is_exclusive && size.is_integer()) size = value < 0 ? size.just_below() : size.just_above();
  integers.bound(bound.side, size, value >= 0 && !size.is_zero());
}

/// Rounding to a double is monotonic, so what lies on one side of a double's shortest decimal never
/// reads as beyond that double.
void bound_reals(NumberSet& reals, const NumberBound& bound, double value) {
  bool is_outside = bound.is_exclusive;
  if (bound.number->is_number_integer() && std::abs(value) >= 0x1p53) {
    const std::strong_ordering order = Decimal::exact(std::abs(value)) <=> size_of(*bound.number);
    is_outside |= value > 0 ? std::is_lt(order) : std::is_gt(order);
  }
  if (is_outside) value = std::nextafter(value, DoubleLimits::infinity());
  reals.bound(bound.side, Decimal::shortest(std::abs(value)), value > 0);
}

template <typename Predicate>
bool any_first_digit(Predicate holds) {
  return std::ranges::any_of(std::string_view("123456789"),
                             [&](const char& digit) { return holds(std::string_view(&digit, 1)); });
}

}  // namespace

Decimal size_of(const OrderedJson& number) {
  if (number.is_number_float()) return Decimal::shortest(std::abs(number.get<double>()));
  const auto bits = number.get<std::uint64_t>();
  return Decimal::of_integer(std::to_string(number.get<double>() < 0 ? 0 - bits : bits));
}

void NumberSet::bound(Side side, const Decimal& size, bool excludes_zero) {
  Sizes& ahead = sizes_[side == Side::kLower ? 0 : 1];
  Sizes& behind = sizes_[side == Side::kLower ? 1 : 0];
  if (excludes_zero) {
    ahead.low = std::max(ahead.low, size);
    behind = {Decimal::infinity(), {}};
  } else {
    behind.high = std::min(behind.high, size);
  }
}

void NumberSet::keep_up_to(const Decimal& size) {
  for (const Side side : {Side::kLower, Side::kUpper}) bound(side, size, false);
}

void NumberSet::keep_multiples(Step step) {
  step_ = step_ ? common_multiple(*step_, step) : step;
  if (!step_) keep_up_to({});
}

void NumberSet::clear() { sizes_.fill({Decimal::infinity(), {}}); }

// For each point, only the least candidate is tried. It stays the least while a reply spells it, so
// what has been called alive can be finished.
bool NumberSet::has(bool is_negative, std::string_view digits, Points points,
                    std::size_t most_digits) const {
  const auto& [low, high] = sizes_[is_negative ? 1 : 0];
  const int first = std::max({points.first, low.point, step_ ? step_->exponent + 1 : low.point});
  for (int point = first; point <= std::min(points.last, high.point); ++point) {
    const bool is_multiple =
        !step_ || (step_->factor == 1 && point - std::ssize(digits) >= step_->exponent);
    if (is_multiple && point > low.point) {
      // Zeros at the end of `digits` must not count against them.
      return point < high.point ||
             digits.substr(0, digits.find_last_not_of('0') + 1) <= high.digits;
    }
    const Decimal start = Decimal::of(point, digits);
    const Decimal least = step_ ? step_->round_up(std::max(start, low)) : std::max(start, low);
    const bool goes_on = least.point == point && least.digits.starts_with(digits) &&
                         least.digits.size() <= most_digits;
    if ((least == start || goes_on) && least <= high) return true;
  }
  return false;
}

NumberRule::NumberRule() {
  static const Decimal largest = Decimal::shortest(DoubleLimits::max());
  integers_.keep_multiples({});
  reals_.keep_up_to(largest);
}

void NumberRule::bound(const NumberBound& bound) {
  // An upper bound is a lower bound in a mirror.
  const double value = (bound.side == Side::kLower ? 1 : -1) * bound.number->get<double>();
  bound_integers(integers_, bound, value);
  bound_reals(reals_, bound, value);
}

void NumberRule::keep_multiples(Step step) {
  integers_.keep_multiples(step);
  reals_.keep_multiples(step);
  // Where doubles lie far apart, the one that is nearest to a multiple of 7 is seldom one itself.
  if (Step::kMaxFactor % step.factor != 0) reals_.keep_up_to(Decimal::exact(0x1p53));
}

bool NumberRule::is_empty() const {
  return !is_alive({.part = NumberPart::kWhole}, "") &&
         !is_alive({.part = NumberPart::kWhole, .is_negative = true}, "");
}

bool NumberRule::is_alive(const NumberText& text, std::string_view digits) const {
  if (digits.empty()) return is_alive_without_digits(text);
  if (text.part >= NumberPart::kExponentSign) return is_alive_in_exponent(text, digits);
  const bool is_whole = text.part == NumberPart::kWhole;
  const NumberSet::Points points = {text.point, is_whole ? kMaxDigits : text.point};
  if (is_whole && integers_.has(text.is_negative, digits, points, kMaxDigits)) return true;
  if (reals_.has(text.is_negative, digits, points, kMaxDigits)) return true;
  // Only an exponent could help now. That is left open to mantissas as people write them, lest a
  // model that has run out of bounds go on and on.
  const bool is_mantissa = text.point > 0 && text.point <= kMaxMantissaWholeDigits &&
                           text.size + (text.part_digits == 0 ? 1 : 0) <= kMaxMantissaDigits;
  return is_mantissa &&
         reals_.has(text.is_negative, digits, {DoubleLimits::min_exponent10 * 2, kMaxExponent},
                    kMaxMantissaDigits);
}

bool NumberRule::takes_zero(const NumberText& text) const {
  return reals_.has_zero() ||
         (text.part == NumberPart::kWhole && !text.is_negative && integers_.has_zero());
}

bool NumberRule::is_alive_without_digits(const NumberText& text) const {
  if (takes_zero(text)) return true;
  if (text.part >= NumberPart::kExponentSign) return false;
  const bool is_only_sign = text.part == NumberPart::kWhole && text.part_digits == 0;
  const NumberText one_digit = {
      .size = 1, .point = 1, .part_digits = 1, .part = text.part, .is_negative = text.is_negative};
  return any_first_digit([&](std::string_view digit) {
    return (is_only_sign && is_alive(one_digit, digit)) ||
           reals_.has(text.is_negative, digit, {-kMaxDigits, text.point}, kMaxDigits);
  });
}

bool NumberRule::is_alive_in_exponent(const NumberText& text, std::string_view digits) const {
  const auto has_exponent = [&](int least, int most) {
    return reals_.has(text.is_negative, digits, {text.point + least, text.point + most}, 0);
  };
  if (text.part == NumberPart::kExponentSign) return has_exponent(-kMaxExponent, kMaxExponent);
  for (int count = text.part_digits, scale = 1; count <= kMaxExponentDigits; ++count, scale *= 10) {
    const int least = text.exponent * scale, most = least + scale - 1;
    if (text.has_negative_exponent ? has_exponent(-most, -least) : has_exponent(least, most)) {
      return true;
    }
  }
  return false;
}

bool NumberRule::accepts(const NumberText& text, std::string_view digits) const {
  if (text.part_digits == 0) return false;
  if (digits.empty()) return takes_zero(text);
  const int point = text.point + (text.has_negative_exponent ? -text.exponent : text.exponent);
  const NumberSet& set = text.part == NumberPart::kWhole ? integers_ : reals_;
  return set.has(text.is_negative, digits, {point, point}, 0);
}

}  // namespace wick::grammar
