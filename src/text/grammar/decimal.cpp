#include "text/grammar/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace wick::grammar {

Decimal Decimal::of(int point, std::string_view digits) {
  const std::size_t first = digits.find_first_not_of('0');
  if (first == digits.npos) return {};
  return {point - static_cast<int>(first),
          std::string(digits.substr(first, digits.find_last_not_of('0') + 1 - first))};
}

Decimal Decimal::of_integer(std::string_view digits) {
  return of(static_cast<int>(digits.size()), digits);
}

Decimal Decimal::shortest(double size) {
  if (std::isinf(size)) return infinity();
  std::array<char, 32> buffer;
  char* end = buffer.data() + buffer.size();
  end = std::to_chars(buffer.data(), end, size, std::chars_format::scientific).ptr;
  const std::string text(buffer.data(), std::remove(buffer.data(), end, '.'));
  const std::size_t letter = text.find('e');
  return of(std::stoi(text.substr(letter + 1)) + 1, std::string_view(text).substr(0, letter));
}

Decimal Decimal::exact(double size) {
  return std::isinf(size) ? infinity() : of_integer(fmt::format("{:.0f}", size));
}

Decimal Decimal::just_above() const {
  std::string longer = digits;
  longer.resize(std::max(point, 0), '0');
  return of(std::max(point, 0), longer + '1');
}

Decimal Decimal::just_below() const {
  std::string lower = digits;
  --lower.back();
  lower.resize(point + 1, '9');
  return of(point, lower);
}

std::optional<Step> Step::of(const Decimal& size) {
  Step step{.exponent = size.point - static_cast<int>(size.digits.size())};
  const char* begin = size.digits.data();
  const bool fits =
      std::from_chars(begin, begin + size.digits.size(), step.factor).ec == std::errc{};
  return fits && step.factor <= kMaxFactor ? std::optional(step) : std::nullopt;
}

Decimal Step::round_up(Decimal size) const {
  const int places = std::max(size.point - exponent, 0);
  const bool is_cut = std::ssize(size.digits) > places;
  if (factor == 1 && !is_cut) return size;

  std::string units = std::move(size.digits);
  units.resize(places, '0');
  std::uint64_t remainder = 0;
  for (const char digit : units) remainder = (10 * remainder + (digit - '0')) % factor;
  std::uint64_t carry = is_cut || remainder != 0 ? factor - remainder : 0;
  for (auto digit = units.rbegin(); digit != units.rend() && carry != 0; ++digit, carry /= 10) {
    carry += *digit - '0';
    *digit = static_cast<char>('0' + carry % 10);
  }
  if (carry != 0) units.insert(0, std::to_string(carry));
  return Decimal::of(static_cast<int>(units.size()) + exponent, units);
}

std::optional<Step> common_multiple(Step a, Step b) {
  if (a.exponent < b.exponent) std::swap(a, b);
  std::uint64_t lacking = b.factor / std::gcd(a.factor, b.factor);
  for (int tens = b.exponent; tens < a.exponent; ++tens) lacking /= std::gcd(lacking, 10U);
  if (lacking > Step::kMaxFactor / a.factor) return std::nullopt;
  return Step{a.factor * lacking, a.exponent};
}

}  // namespace wick::grammar
