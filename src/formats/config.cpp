#include "wick/config.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/fail.h"
#include "formats/json.h"

namespace wick {
namespace {

std::string describe(const Json& value) {
  if (value.is_string()) return quote(value.get_ref<const std::string&>());
  if (value.is_array()) return "a list";
  return value.is_object() ? "an object" : value.dump();
}

bool is_within(const Json* value, double min, double max) {
  return value && value->is_number() && value->get<double>() >= min && value->get<double>() <= max;
}

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string location)
    : object_(std::move(object)), location_(std::move(location)) {}

Config Config::open(const std::filesystem::path& path) {
  auto root = std::make_shared<const Json>(read_json(path));
  if (!root->is_object()) {
    fail("{}: expected a JSON object, but found {}; download the file again", path,
         describe(*root));
  }
  return {std::move(root), to_string(path) + ": "};
}

std::vector<Config> Config::open_list(const std::filesystem::path& path) {
  const auto root = std::make_shared<const Json>(read_json(path));
  if (!root->is_array() ||
      !std::all_of(root->begin(), root->end(), std::mem_fn(&Json::is_object))) {
    fail("{}: expected a list of JSON objects; download the file again", path);
  }
  std::vector<Config> list;
  for (const Json& object : *root) {
    list.push_back({{root, &object}, fmt::format("{}: [{}].", path, list.size())});
  }
  return list;
}

const Json* Config::find(std::string_view key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }
bool Config::is_null(std::string_view key) const { return object_->contains(key) && !has(key); }
bool Config::is_object(std::string_view key) const { return has(key) && find(key)->is_object(); }
bool Config::is_text(std::string_view key) const { return has(key) && find(key)->is_string(); }
bool Config::is_neutral(std::string_view key, double number) const {
  const Json* value = find(key);
  return !value || value->empty() || *value == false || *value == number;
}
bool Config::empty() const { return object_->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

Config Config::without(std::string_view key) const {
  auto rest = std::make_shared<Json>(*object_);
  rest->erase(std::string(key));
  return {std::move(rest), location_};
}

std::string_view Config::spelling(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (has(key)) return key;
  }
  return *keys.begin();
}

void Config::refuse(std::string_view key, std::string_view complaint) const {
  fail("{}{} {}", location_, key, complaint);
}

void Config::unsupported(std::string_view key, std::string_view value,
                         std::string_view choices) const {
  refuse(key,
         fmt::format("is {}, which is not supported; use a model with {}", quote(value), choices));
}

void Config::mismatch(std::string_view key, const Json* value, std::string_view expected) const {
  refuse(key, fmt::format("must be {}, but is {}; correct it, or download the file again", expected,
                          value ? describe(*value) : "missing"));
}

std::int64_t Config::to_integer(std::string_view key, const Json* value,
                                Range<std::int64_t> range) const {
  // Some tools write 4096 as 4096.0.
  if (!is_within(value, static_cast<double>(range.min), static_cast<double>(range.max)) ||
      std::trunc(value->get<double>()) != value->get<double>()) {
    mismatch(key, value, fmt::format("an integer from {} to {}", range.min, range.max));
  }
  return value->get<std::int64_t>();
}

double Config::to_number(std::string_view key, const Json* value, Range<double> range) const {
  if (!is_within(value, range.min, range.max)) {
    mismatch(key, value, fmt::format("a number from {:g} to {:g}", range.min, range.max));
  }
  return value->get<double>();
}

std::string Config::to_text(std::string_view key, const Json* value) const {
  if (!value->is_string()) mismatch(key, value, "a string");
  return value->get<std::string>();
}

std::int64_t Config::integer(std::string_view key, Range<std::int64_t> range,
                             std::optional<std::int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : to_integer(key, find(key), range);
}

double Config::number(std::string_view key, Range<double> range,
                      std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : to_number(key, find(key), range);
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (!value) return fallback;
  if (!value->is_boolean()) mismatch(key, value, "true or false");
  return value->get<bool>();
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? to_text(key, find(key)) : std::string(fallback);
}

std::vector<const Json*> Config::elements(std::string_view key) const {
  std::vector<const Json*> elements;
  if (const Json* value = find(key); value && value->is_array()) {
    for (const Json& element : *value) elements.push_back(&element);
  } else if (value) {
    elements.push_back(value);
  }
  return elements;
}

std::vector<std::int64_t> Config::integers(std::string_view key, Range<std::int64_t> range) const {
  std::vector<std::int64_t> values;
  for (const Json* element : elements(key)) values.push_back(to_integer(key, element, range));
  return values;
}

std::vector<double> Config::numbers(std::string_view key, Range<double> range) const {
  std::vector<double> values;
  for (const Json* element : elements(key)) values.push_back(to_number(key, element, range));
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json* element : elements(key)) values.push_back(to_text(key, element));
  return values;
}

Config Config::list(std::string_view key) const {
  if (is_object(key)) mismatch(key, find(key), "a list");
  auto items = std::make_shared<Json>(Json::object());
  for (const Json* element : elements(key)) items->emplace(std::to_string(items->size()), *element);
  return {std::move(items), fmt::format("{}{}.", location_, key)};
}

Config Config::object(std::string_view key) const {
  const Json* value = find(key);
  if (value && !value->is_object()) mismatch(key, value, "an object");
  return {value ? std::shared_ptr<const Json>(object_, value)
                : std::make_shared<const Json>(Json::object()),
          fmt::format("{}{}.", location_, key)};
}

}  // namespace wick
