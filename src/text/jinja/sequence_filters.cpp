#include <algorithm>
#include <array>
#include <list>
#include <numeric>

#include "core/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

List items_of(const Value& value) {
  const Value list = value.iterate();
  spend_steps(list.items().size());
  return list.items();
}

/// Follows a path such as "function.name" or "0". A path of None gives the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  const auto step = [&](const Value& key) {
    item = get_item(item, key);
    if (item.is(Type::undefined) && !fallback.is(Type::none)) item = fallback;
  };
  if (path.is(Type::string)) {
    std::string_view rest = path.text();
    for (std::size_t dot = 0; dot != std::string_view::npos; rest.remove_prefix(dot + 1)) {
      dot = rest.find('.');
      const std::string_view part = rest.substr(0, dot);
      const std::optional<std::int64_t> index = parse_integer(part);
      step(index && *index >= 0 ? Value(*index) : Value(part));
    }
  } else if (!path.is(Type::none)) {
    step(path);
  }
  return item;
}

/// What items are compared by.
List keys_of(List items, const Value& path, bool case_sensitive) {
  if (path.is(Type::string) && find_text(path.text(), ",") != std::string_view::npos) {
    refuse("sorting by several attributes");
  }
  for (Value& item : items) {
    item = follow(item, path);
    if (!case_sensitive && item.is(Type::string)) item = lower(item.traced());
  }
  return items;
}

/// The same, by the parameters that `sort`, `unique`, `min` and `max` end with.
List keys_of(const List& items, Arguments& arguments) {
  const bool case_sensitive = arguments.optional("case_sensitive").truthy();
  return keys_of(items, arguments.optional("attribute"), case_sensitive);
}

List sorted(const List& items, const List& keys, bool reverse) {
  // A list sorts stably, and safely even if a NaN leaves the keys without an order.
  std::list<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  order.sort([&](std::size_t a, std::size_t b) {
    // Testing for equality first lets equal keys be of a type that has no order.
    return !equal(keys[a], keys[b]) && less(keys[reverse ? b : a], keys[reverse ? a : b]);
  });
  List result;
  for (const std::size_t index : order) result.push_back(items[index]);
  return result;
}

Value sort(const Value& value, Arguments& arguments) {
  const bool reverse = arguments.optional("reverse").truthy();
  const List items = items_of(value);
  return sorted(items, keys_of(items, arguments), reverse);
}

Value dictsort(const Value& value, Arguments& arguments) {
  const bool case_sensitive = arguments.optional("case_sensitive").truthy();
  const Value by = arguments.optional("by", "key");
  if (by.text() != "key" && by.text() != "value") fail("dictsort sorts by key or by value");
  const List items = pairs(value.entries());
  const List keys = keys_of(items, by.text() == "key" ? 0 : 1, case_sensitive);
  return sorted(items, keys, arguments.optional("reverse").truthy());
}

Value unique(const Value& value, Arguments& arguments) {
  const List items = items_of(value);
  const List keys = keys_of(items, arguments);
  Entries seen;
  List result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    assign(seen, keys[i], {});
    if (seen.size() > result.size()) result.push_back(items[i]);
  }
  return {std::move(result), Type::generator};
}

Value no_item() { return Value::undefined("the sequence is empty"); }

template <bool Least>
Value extreme(const Value& value, Arguments& arguments) {
  const List items = items_of(value);
  const List keys = keys_of(items, arguments);
  if (items.empty()) return no_item();
  const auto found = Least ? std::min_element(keys.begin(), keys.end(), less)
                           : std::max_element(keys.begin(), keys.end(), less);
  return items[found - keys.begin()];
}

Value first(const Value& value, Arguments& /*arguments*/) {
  const Value list = value.iterate(1);
  return list.truthy() ? list.items().front() : no_item();
}

Value last(const Value& value, Arguments& /*arguments*/) {
  if (value.is(Type::generator)) fail("a generator has no last item; apply the filter list first");
  const Value list = value.iterate();
  return list.truthy() ? list.items().back() : no_item();
}

Value list(const Value& value, Arguments& /*arguments*/) { return value.iterate(); }

Value reverse(const Value& value, Arguments& /*arguments*/) {
  if (value.is(Type::string)) return get_slice(value, {}, {}, -1);
  const List items = items_of(value);
  // Python cannot walk a generator backwards, so Jinja makes a list of that.
  return {List(items.rbegin(), items.rend()),
          value.is(Type::generator) ? Type::list : Type::generator};
}

Value items(const Value& value, Arguments& /*arguments*/) {
  return {value.is(Type::undefined) ? List() : pairs(value.entries()), Type::generator};
}

Value join(const Value& value, Arguments& arguments) {
  const TracedText separator = str(arguments.optional("d", ""));
  const Value path = arguments.optional("attribute");
  TextBuilder out;
  std::string_view before;
  for (const Value& item : items_of(value)) {
    out.append(separator, std::exchange(before, separator.bytes())) << str(follow(item, path));
  }
  return out.take();
}

Value sum(const Value& value, Arguments& arguments) {
  const Value path = arguments.optional("attribute");
  Value total = arguments.optional("start", 0);
  for (const Value& item : items_of(value)) total = apply_operator("+", total, follow(item, path));
  return total;
}

/// A call of the filter or test that the remaining arguments name, to be repeated for each item.
class ForwardedCall {
 public:
  explicit ForwardedCall(Arguments& arguments)
      : name_(arguments.required("name")),
        positional_(arguments.rest()),
        named_(arguments.rest_named()) {}

  Arguments arguments() const {
    spend_steps(1 + positional_.size() + named_.size());
    return {name_.text(), positional_, named_};
  }

 private:
  Value name_;
  List positional_;
  Entries named_;
};

Value map(const Value& value, Arguments& arguments) {
  List result = value.truthy() ? items_of(value) : List();
  if (arguments.has_positional()) {
    const ForwardedCall filter(arguments);
    for (Value& item : result) item = apply_filter(item, filter.arguments());
  } else {
    const Value path = arguments.required("attribute");
    const Value fallback = arguments.optional("default");
    for (Value& item : result) item = follow(item, path, fallback);
  }
  return {std::move(result), Type::generator};
}

template <bool Keep, bool ByAttribute>
Value select(const Value& value, Arguments& arguments) {
  const Value path = ByAttribute ? arguments.required("attribute") : Value();
  std::optional<ForwardedCall> test;
  if (arguments.has_positional()) test.emplace(arguments);
  List result;
  for (const Value& item : value.truthy() ? items_of(value) : List()) {
    const Value subject = follow(item, path);
    const bool passed = test ? apply_test(subject, test->arguments()) : subject.truthy();
    if (passed == Keep) result.push_back(item);
  }
  return {std::move(result), Type::generator};
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"dictsort", dictsort},
    {"first", first},
    {"items", items},
    {"join", join},
    {"last", last},
    {"list", list},
    {"map", map},
    {"max", extreme<false>},
    {"min", extreme<true>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
});

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace wick::jinja
