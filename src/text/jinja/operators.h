#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace wick::jinja {

/// Applies an arithmetic operator, a comparison, `~`, `in` or `not in`, named as in a template.
Value apply_operator(std::string_view symbol, const Value& a, const Value& b);

/// Reads a whole string as a decimal number, as Python's int() and float() do.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);
std::optional<double> parse_float(std::string_view text);

/// Drops the fraction.
std::int64_t truncate(double number);

}  // namespace wick::jinja
