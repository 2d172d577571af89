#include "text/jinja/access.h"

#include <algorithm>

#include "core/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

bool is_indexable(const Value& value) {
  return value.is(Type::string) || value.is(Type::list) || value.is(Type::tuple) ||
         value.is(Type::range);
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is(Type::dict)) {
    const Value* found = find(value.entries(), key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!is_indexable(value) || !key.is_integer()) return std::nullopt;
  const std::int64_t size = value.length();
  const std::int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  return value.is(Type::string) ? get_slice(value, index, index + 1) : value.items()[index];
}

std::optional<Value> find_attribute(const Value& value, const Value& name) {
  if (!name.is(Type::string)) return std::nullopt;
  if (value.is(Type::object)) return value.object().attribute(name.text());
  return find_method(value, name.text());
}

Value missing(const Value& value, const Value& key) {
  const std::string name = key.is(Type::string) ? quote(key.text())
                           : key.is_number()    ? "item " + repr(key).bytes()
                                                : "such item";
  return Value::undefined(fmt::format("the {} has no {}", value.type_name(), name));
}

template <typename Items>
Items slice(const Items& items, const Value& start, const Value& stop, std::int64_t step) {
  const std::int64_t size = std::ssize(items);
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const auto bound = [&](const Value& index, std::int64_t fallback) {
    if (index.is(Type::none)) return fallback;
    return std::clamp(index.integer() + (index.integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t first = bound(start, step > 0 ? lowest : highest);
  const std::int64_t last = bound(stop, step > 0 ? highest : lowest);
  step = std::clamp(step, -size - 1, size + 1);  // So that the index cannot overflow.
  Items result;
  for (std::int64_t i = first; step > 0 ? i < last : i > last; i += step) {
    result.push_back(items[i]);
  }
  return result;
}

}  // namespace

Value get_attribute(const Value& value, const Value& name) {
  std::optional<Value> found = find_attribute(value.defined(), name);
  if (!found) found = find_item(value, name);
  return found ? *found : missing(value, name);
}

Value get_item(const Value& value, const Value& key) {
  std::optional<Value> found = find_item(value.defined(), key);
  if (!found) found = find_attribute(value, key);
  return found ? *found : missing(value, key);
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(value)) fail("cannot slice a {}", value.defined().type_name());
  const std::int64_t stride = step.is(Type::none) ? 1 : step.integer();
  if (stride == 0) fail("a slice cannot have a step of 0");
  if (value.has_items()) return {slice(value.items(), start, stop, stride), value.type()};
  Characters characters(value.traced());
  characters.codes = slice(characters.codes, start, stop, stride);
  characters.origins = slice(characters.origins, start, stop, stride);
  return {characters.encode(0, characters.codes.size()), value.is_markup()};
}

}  // namespace wick::jinja
