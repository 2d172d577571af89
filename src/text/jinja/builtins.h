#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/arguments.h"
#include "text/jinja/value.h"

// The filters, tests, methods and functions that templates can call.
namespace wick::jinja {

class Namespaces;

/// A filter, test or method: `self` is what it is applied to.
struct Builtin {
  std::string_view name;
  Value (*function)(const Value& self, Arguments& arguments);
};

/// The entry of that name, or null.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

/// These apply what `arguments.function()` names, or refuse it.
Value apply_filter(const Value& value, Arguments arguments);
bool apply_test(const Value& value, Arguments arguments);

/// The filters that work through a sequence, such as `map` and `sort`.
std::span<const Builtin> sequence_filters();

/// The method of that name, bound to `self`, if Python has one.
std::optional<Value> find_method(const Value& self, std::string_view name);

/// A function that every template sees, such as `range`. `namespaces` keeps what `namespace` makes.
std::optional<Value> find_global(std::string_view name, Namespaces& namespaces);

/// Python's `format % values` and `format.format(...)`, as far as plain fields go.
TracedText format_with_percent(const Value& format, const Value& values);
TracedText format_with_braces(const TracedText& source, Arguments& arguments);

/// Python's `datetime.now().strftime(format)`.
TracedText format_now(const TracedText& format);

}  // namespace wick::jinja
