// What Jinja calls tests: the names that follow `is`.

#include <array>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

template <Type... Types>
Value has_type(const Value& value, Arguments& /*arguments*/) {
  return (value.is(Types) || ...);
}

template <Type... Types>
Value lacks_type(const Value& value, Arguments& /*arguments*/) {
  return !(value.is(Types) || ...);
}

template <bool Truth>
Value is_constant(const Value& value, Arguments& /*arguments*/) {
  return value.is(Type::boolean) && value.truthy() == Truth;
}

template <int Remainder>
Value has_parity(const Value& value, Arguments& /*arguments*/) {
  return equal(apply_operator("%", value, 2), Remainder);
}

Value is_divisible(const Value& value, Arguments& arguments) {
  return equal(apply_operator("%", value, arguments.required("num")), 0);
}

Value is_callable(const Value& value, Arguments& /*arguments*/) {
  return value.is(Type::undefined) || (value.is(Type::object) && value.object().callable());
}

Value is_same(const Value& value, Arguments& arguments) {
  const Value other = arguments.required("other");
  if (value.type() != other.type()) return false;
  if (!value.is(Type::none) && !value.is(Type::boolean) && !value.is(Type::object)) {
    refuse(fmt::format("the test \"sameas\" on a {}", value.type_name()));
  }
  return equal(value, other);
}

// Jinja's undefined value has a length and can be looped over, so it passes as a sequence.
constexpr auto kTests = std::to_array<Builtin>({
    {"boolean", has_type<Type::boolean>},
    {"callable", is_callable},
    {"defined", lacks_type<Type::undefined>},
    {"divisibleby", is_divisible},
    {"escaped", [](const Value& value, Arguments&) -> Value { return value.is_markup(); }},
    {"even", has_parity<0>},
    {"false", is_constant<false>},
    {"float", has_type<Type::floating>},
    {"integer", has_type<Type::integer>},
    {"iterable",
     lacks_type<Type::none, Type::boolean, Type::integer, Type::floating, Type::object>},
    {"lower", [](const Value& value, Arguments&) -> Value { return is_lower(str(value).bytes()); }},
    {"mapping", has_type<Type::dict>},
    {"none", has_type<Type::none>},
    {"number", has_type<Type::boolean, Type::integer, Type::floating>},
    {"odd", has_parity<1>},
    {"sameas", is_same},
    {"sequence",
     has_type<Type::undefined, Type::string, Type::list, Type::tuple, Type::range, Type::dict>},
    {"string", has_type<Type::string>},
    {"true", is_constant<true>},
    {"undefined", has_type<Type::undefined>},
    {"upper", [](const Value& value, Arguments&) -> Value { return is_upper(str(value).bytes()); }},
});

/// The tests that stand for an operator, whose symbol is a name for them too.
constexpr auto kOperatorTests = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"eq", "=="},
    {"equalto", "=="},
    {"ne", "!="},
    {"lt", "<"},
    {"lessthan", "<"},
    {"le", "<="},
    {"gt", ">"},
    {"greaterthan", ">"},
    {"ge", ">="},
    {"in", "in"},
});

Value run_test(const Value& value, Arguments& arguments) {
  const std::string_view name = arguments.function();
  if (const Builtin* test = find_builtin(kTests, name)) return test->function(value, arguments);
  for (const auto& [word, symbol] : kOperatorTests) {
    if (name == word || name == symbol) {
      return apply_operator(symbol, value, arguments.required("other"));
    }
  }
  refuse(fmt::format("the test {}", quote(name)));
}

}  // namespace

bool apply_test(const Value& value, Arguments arguments) {
  const bool passed = run_test(value, arguments).truthy();
  arguments.check_all_taken();
  return passed;
}

}  // namespace wick::jinja
