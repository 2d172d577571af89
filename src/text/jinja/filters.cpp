#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

template <auto Convert>
Value of_printed(const Value& value, Arguments& /*arguments*/) {
  return {Convert(str(value)), value.is_markup()};
}

Value as_string(const Value& value, Arguments& /*arguments*/) {
  return value.is(Type::string) ? value : str(value);
}

Value safe(const Value& value, Arguments& /*arguments*/) { return {str(value), /*markup=*/true}; }

Value escaped(const Value& value, Arguments& /*arguments*/) { return escape(value); }

Value length(const Value& value, Arguments& /*arguments*/) { return value.length(); }

Value with_default(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.optional("default_value", "");
  const bool also_if_false = arguments.optional("boolean").truthy();
  return value.is(Type::undefined) || (also_if_false && !value.truthy()) ? fallback : value;
}

Value trim(const Value& value, Arguments& arguments) {
  const Value set = arguments.optional("chars");
  const TracedText text = str(value);
  return {text.slice(strip(text.bytes(), set.is(Type::none) ? StripSet() : set.text())),
          value.is_markup()};
}

/// Unlike str.title(), this starts a word only after a space, a hyphen or an opening bracket.
Value title_words(const Value& value, Arguments& /*arguments*/) {
  const auto is_break = [](char32_t c) {
    return is_space(c) || std::u32string_view(U"-({[<").find(c) != std::u32string_view::npos;
  };
  const Characters text(str(value));
  const std::u32string& codes = text.codes;
  TextBuilder out;
  for (std::size_t word = 0, end = 1; word < codes.size(); word = end++) {
    while (!is_break(codes[word]) && end < codes.size() && !is_break(codes[end])) ++end;
    out << upper(text.encode(word, word + 1)) << lower(text.encode(word + 1, end));
  }
  return out.take();
}

Value replaced(const Value& value, Arguments& arguments) {
  const TracedText old = str(arguments.required("old"));
  const TracedText replacement = str(arguments.required("new"));
  const Value count = arguments.optional("count");
  return replace(str(value), old.bytes(), replacement, count.is(Type::none) ? -1 : count.integer());
}

/// A string stands for itself, and a number for so many spaces.
TracedText indentation(const Value& width) {
  return str(width.is(Type::string) ? width : apply_operator("*", " ", width.integer()));
}

Value indent(const Value& value, Arguments& arguments) {
  const TracedText margin = indentation(arguments.optional("width", 4));
  const bool first = arguments.optional("first").truthy();
  const bool blank = arguments.optional("blank").truthy();
  TracedText text = value.traced();
  text.append("\n", Origin::model);
  TextBuilder out;
  bool at_first = true;
  for (const std::string_view line : split_lines(text.bytes(), /*keep_ends=*/false)) {
    if (!at_first) out << "\n";
    if (at_first ? first : blank || !line.empty()) out << margin;
    out.append(text, line);
    at_first = false;
  }
  return {out.take(), value.is_markup()};
}

Value format(const Value& value, Arguments& arguments) {
  return format_with_percent(as_string(value, arguments), {arguments.rest(), Type::tuple});
}

/// With the parameters that transformers gives it, which are not Jinja's.
Value tojson(const Value& value, Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.optional("ensure_ascii").truthy();
  if (const Value width = arguments.optional("indent"); !width.is(Type::none)) {
    style.indent = indentation(width);
    style.item_separator = ",";
  }
  if (const Value separators = arguments.optional("separators"); !separators.is(Type::none)) {
    const Value pair = separators.iterate();
    if (pair.length() != 2) fail("tojson needs two separators, not {}", pair.length());
    style.item_separator = str(pair.items()[0]).bytes();
    style.key_separator = str(pair.items()[1]).bytes();
  }
  style.sort_keys = arguments.optional("sort_keys").truthy();
  return to_json(value, style);
}

std::optional<double> to_number(const Value& value) {
  if (value.defined().is(Type::string)) return parse_float(value.text());
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value as_float(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.optional("default", 0.0);
  const std::optional<double> number = to_number(value);
  return number ? *number : fallback;
}

Value as_integer(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.optional("default", 0);
  if (arguments.take("base")) refuse("the base of the filter \"int\"");
  if (value.is_integer()) return value.integer();
  if (value.is(Type::string)) {
    if (const std::optional<std::int64_t> exact = parse_integer(value.text())) return *exact;
  }
  const std::optional<double> number = to_number(value);
  return number && std::isfinite(*number) ? truncate(*number) : fallback;
}

Value absolute(const Value& value, Arguments& /*arguments*/) {
  return apply_operator("*", value, std::signbit(value.number()) ? -1 : 1);
}

Value rounded(const Value& value, Arguments& arguments) {
  const std::int64_t digits = arguments.optional("precision", 0).integer();
  const Value method = arguments.optional("method", "common");
  if (digits < 0 || digits > 15) refuse("rounding to fewer than 0 or more than 15 digits");
  if (method.text() == "common") {
    if (value.is_integer()) return value.integer();
    // Printing rounds the exact value, as Python does. Scaling would round twice.
    return parse_float(fmt::format("{:.{}f}", value.number(), digits)).value();
  }
  if (method.text() != "ceil" && method.text() != "floor") {
    fail("round takes common, ceil or floor, not {}", quote(method.text()));
  }
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = value.number() * scale;
  const std::int64_t whole =
      truncate(method.text() == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return static_cast<double>(whole) / scale;
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"abs", absolute},
    {"capitalize", of_printed<capitalize>},
    {"count", length},
    {"d", with_default},
    {"default", with_default},
    {"e", escaped},
    {"escape", escaped},
    {"float", as_float},
    {"format", format},
    {"indent", indent},
    {"int", as_integer},
    {"length", length},
    {"lower", of_printed<lower>},
    {"replace", replaced},
    {"round", rounded},
    {"safe", safe},
    {"string", as_string},
    {"title", title_words},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", of_printed<upper>},
});

}  // namespace

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

Value apply_filter(const Value& value, Arguments arguments) {
  const Builtin* filter = find_builtin(kFilters, arguments.function());
  if (filter == nullptr) filter = find_builtin(sequence_filters(), arguments.function());
  if (filter == nullptr) refuse(fmt::format("the filter {}", quote(arguments.function())));
  Value result = filter->function(value, arguments);
  arguments.check_all_taken();
  return result;
}

}  // namespace wick::jinja
