#include "text/jinja/operators.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

[[noreturn]] void refuse_overflow() { refuse("an integer beyond 64 bits"); }

std::int64_t multiply(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == Limits::min() || b == Limits::min() || std::abs(a) > Limits::max() / std::abs(b)) {
    refuse_overflow();
  }
  return a * b;
}

std::int64_t integer_arithmetic(std::string_view symbol, std::int64_t a, std::int64_t b) {
  if (symbol == "+") {
    if (b > 0 ? a > Limits::max() - b : a < Limits::min() - b) refuse_overflow();
    return a + b;
  }
  if (symbol == "-") {
    if (b < 0 ? a > Limits::max() + b : a < Limits::min() + b) refuse_overflow();
    return a - b;
  }
  if (symbol == "*") return multiply(a, b);
  if (symbol == "**") {
    std::int64_t result = b % 2 == 1 ? a : 1;
    while ((b /= 2) > 0) {
      a = multiply(a, a);
      if (b % 2 == 1) result = multiply(result, a);
    }
    return result;
  }
  if (b == -1) return symbol == "%" ? 0 : multiply(a, b);
  // Python rounds the quotient down, where C++ rounds it towards zero.
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return symbol == "%" ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double float_arithmetic(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) fail("{} ** {} is not a finite real number", a, b);
    return power;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (symbol == "%") return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value arithmetic(std::string_view symbol, const Value& a, const Value& b) {
  if ((symbol.starts_with('/') || symbol == "%") && b.number() == 0) fail("division by zero");
  if (a.is_integer() && b.is_integer() && symbol != "/" && (symbol != "**" || b.integer() >= 0)) {
    return integer_arithmetic(symbol, a.integer(), b.integer());
  }
  return float_arithmetic(symbol, a.number(), b.number());
}

bool is_repeatable(const Value& value) {
  return value.is(Type::string) || value.is(Type::list) || value.is(Type::tuple);
}

Value concatenate(const Value& a, const Value& b) {
  if (a.is(Type::string)) {
    const bool markup = a.is_markup() || b.is_markup();
    TextBuilder out;
    out << (markup ? escape(a) : a).traced() << (markup ? escape(b) : b).traced();
    return {out.take(), markup};
  }
  List items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return {std::move(items), a.type()};
}

Value repeat(const Value& value, std::int64_t count) {
  if (value.is(Type::string)) {
    TextBuilder out;
    out.repeat(value.traced(), count);
    return {out.take(), value.is_markup()};
  }
  List items;
  Reservation reservation;
  for (; count > 0 && value.truthy(); --count) {
    reservation.grow(value.items().size() * sizeof(Value));
    items.insert(items.end(), value.items().begin(), value.items().end());
  }
  return {std::move(items), value.type()};
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Type::string)) {
    return find_text(container.text(), item.text()) != std::string_view::npos;
  }
  if (container.is(Type::dict)) return find(container.entries(), item) != nullptr;
  // A generator is read no further than the match.
  for (Value batch = container.iterate(1); batch.truthy(); batch = container.iterate(1)) {
    for (const Value& candidate : batch.items()) {
      if (equal(candidate, item)) return true;
    }
    if (!container.is(Type::generator)) break;
  }
  return false;
}

/// Without what Python allows and from_chars does not: spaces, a plus, and _ between digits.
std::string bare_number(std::string_view text) {
  text = strip(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  spend_steps(text.size());
  const auto digit_at = [&](std::size_t i) {
    return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string bare;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_' || !digit_at(i - 1) || !digit_at(i + 1)) bare += text[i];
  }
  return bare;
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==") return equal(a, b);
  if (symbol == "!=") return !equal(a, b);
  if (symbol == "<") return less(a, b);
  if (symbol == ">") return less(b, a);
  if (symbol == "<=") return less(a, b) || equal(a, b);
  if (symbol == ">=") return less(b, a) || equal(a, b);
  if (symbol == "in") return contains(b, a);
  if (symbol == "not in") return !contains(b, a);
  if (symbol == "~") return concatenate(str(a), str(b));
  if (a.is_number() && b.is_number()) return arithmetic(symbol, a, b);
  if (symbol == "+" && a.type() == b.type() && is_repeatable(a)) return concatenate(a, b);
  if (symbol == "*" && is_repeatable(a) && b.is_integer()) return repeat(a, b.integer());
  if (symbol == "*" && is_repeatable(b) && a.is_integer()) return repeat(b, a.integer());
  if (symbol == "%" && a.is(Type::string)) return format_with_percent(a, b);
  fail("cannot compute {} {} {}", a.defined().type_name(), symbol, b.defined().type_name());
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
  const std::string bare = bare_number(text);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), number, base);
  if (error == std::errc::invalid_argument || end != bare.data() + bare.size()) return std::nullopt;
  if (error != std::errc{}) refuse_overflow();
  return number;
}

std::optional<double> parse_float(std::string_view text) {
  const std::string bare = bare_number(text);
  double number = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), number);
  if (error == std::errc::invalid_argument || end != bare.data() + bare.size()) return std::nullopt;
  if (error != std::errc{}) refuse("a number beyond the range of a float");
  return number;
}

std::int64_t truncate(double number) {
  if (!(std::abs(number) < 0x1p63)) refuse_overflow();
  return static_cast<std::int64_t>(number);
}

}  // namespace wick::jinja
