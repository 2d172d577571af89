#include "core/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/objects.h"
#include "text/jinja/printing.h"

namespace wick::jinja {
namespace {

Value range(Arguments& arguments) {
  const List bounds = arguments.rest();
  if (bounds.empty() || bounds.size() > 3) fail("range() takes 1 to 3 arguments");
  std::int64_t next = bounds.size() > 1 ? bounds[0].integer() : 0;
  const std::int64_t stop = bounds[bounds.size() > 1 ? 1 : 0].integer();
  const std::int64_t step = bounds.size() > 2 ? bounds[2].integer() : 1;
  if (step == 0) fail("range() cannot have a step of 0");

  List items;
  while (step > 0 ? next < stop : next > stop) {
    if (std::ssize(items) == kMaxRangeItems) {
      fail("range() has more than the limit of {} items", kMaxRangeItems);
    }
    items.emplace_back(next);
    if (step > 0 ? next > INT64_MAX - step : next < INT64_MIN - step) break;
    next += step;
  }
  return {std::move(items), Type::range};
}

/// What Python's dict() makes of its arguments.
Entries collect_entries(Arguments& arguments) {
  const Entries named = arguments.rest_named();
  const Value source = arguments.optional("source", List{}).defined();
  const Value items = source.is(Type::dict) ? pairs(source.entries()) : source.iterate();
  Entries entries;
  for (const Value& item : items.items()) {
    const Value pair = item.iterate();
    if (pair.length() != 2)
      fail("{} needs pairs of a key and a value", quote(arguments.function()));
    assign(entries, pair.items()[0], pair.items()[1]);
  }
  for (const auto& [key, value] : named) assign(entries, key, value);
  return entries;
}

Value raise_exception(Arguments& arguments) {
  constexpr int kMaxCharacters = 600;
  const Value message = get_slice(str(arguments.required("message")), 0, kMaxCharacters);
  fail("the template rejects this conversation: {}", repr(message).bytes());
}

}  // namespace

std::optional<Value> find_global(std::string_view name, Namespaces& namespaces) {
  Callable callable;
  if (name == "range") {
    callable = range;
  } else if (name == "dict") {
    callable = collect_entries;
  } else if (name == "namespace") {
    callable = [&](Arguments& arguments) { return namespaces.make(collect_entries(arguments)); };
  } else if (name == "raise_exception") {
    callable = raise_exception;
  } else if (name == "strftime_now") {
    callable = [](Arguments& arguments) {
      return format_now(arguments.required("format").traced());
    };
  } else if (name == "cycler" || name == "joiner" || name == "lipsum") {
    refuse(fmt::format("the function {}", quote(name)));
  } else {
    return std::nullopt;
  }
  return make_function(std::move(callable));
}

}  // namespace wick::jinja
