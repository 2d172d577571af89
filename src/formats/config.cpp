#include "formats/config.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/fail.h"

namespace wick {
namespace {

std::string describe(const Json& value) {
  if (value.is_string()) return quote(value.get_ref<const std::string&>());
  if (value.is_array()) return "a list";
  // JSON has no spelling for these, but a GGUF file may hold them.
  if (value.is_number_float() && !std::isfinite(value.get<double>())) return "not finite";
  return value.is_object() ? "an object" : value.dump();
}

bool is_within(const Json* value, double min, double max) {
  return value && value->is_number() && value->get<double>() >= min && value->get<double>() <= max;
}

const Json* value_at(const Config& config, std::string_view key) {
  const Json& object = *ConfigImpl::of(config).object;
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

/// A value, or the lack of one, with the key that a fault in it is blamed on.
struct Setting {
  [[noreturn]] void mismatch(std::string_view expected) const {
    config.refuse(key, fmt::format("must be {}, but is {}; correct it, or download the file again",
                                   expected, value ? describe(*value) : "missing"));
  }

  std::int64_t integer(Config::Range<std::int64_t> range) const {
    // Some tools write 4096 as 4096.0.
    if (!is_within(value, static_cast<double>(range.min), static_cast<double>(range.max)) ||
        std::trunc(value->get<double>()) != value->get<double>()) {
      mismatch(fmt::format("an integer from {} to {}", range.min, range.max));
    }
    return value->get<std::int64_t>();
  }

  double number(Config::Range<double> range) const {
    if (!is_within(value, range.min, range.max)) {
      mismatch(fmt::format("a number from {:g} to {:g}", range.min, range.max));
    }
    return value->get<double>();
  }

  std::string text() const {
    if (!value->is_string()) mismatch("a string");
    return value->get<std::string>();
  }

  std::vector<Setting> elements() const {
    if (!value) return {};
    if (!value->is_array()) return {*this};
    std::vector<Setting> all;
    for (const Json& element : *value) all.push_back({config, key, &element});
    return all;
  }

  const Config& config;
  std::string_view key;
  const Json* value = value_at(config, key);
};

Config config_from(Json root, const std::string& source) {
  if (!root.is_object()) {
    fail("{}: expected a JSON object, but found {}; download the file again", source,
         describe(root));
  }
  return ConfigImpl::make(std::make_shared<const Json>(std::move(root)), source + ": ");
}

Json as_json(const gguf::Metadata& metadata, std::string_view key) {
  using gguf::Type;
  const gguf::Value& value = *metadata.find(key);
  const bool is_real = value.type == Type::f32 || value.type == Type::f64;
  if (value.is_array) {
    // No setting is a list of lists or of texts, or has more entries than a model has layers.
    if (value.type == Type::array || value.type == Type::text ||
        value.count > limits::kLayers.max) {
      return Json::array();
    }
    return is_real ? Json(metadata.numbers(key)) : Json(metadata.integers(key));
  }
  if (value.type == Type::text) return *metadata.text(key);
  if (value.type == Type::flag) return *metadata.flag(key);
  return is_real ? Json(*metadata.number(key)) : Json(*metadata.integer(key));
}

}  // namespace

Config ConfigImpl::make(std::shared_ptr<const Json> object, std::string location) {
  return Config(
      std::make_shared<const ConfigImpl>(ConfigImpl{std::move(object), std::move(location)}));
}

Config keys_under(const gguf::Metadata& metadata, std::string_view prefix) {
  const std::string start = fmt::format("{}.", prefix);
  auto object = std::make_shared<Json>(Json::object());
  for (const std::string_view key : metadata.keys()) {
    if (key.starts_with(start))
      object->emplace(std::string(key.substr(start.size())), as_json(metadata, key));
  }
  return ConfigImpl::make(std::move(object), fmt::format("{}: {}", metadata.source(), start));
}

Config Config::open(const std::filesystem::path& path) {
  return config_from(read_json(path), to_string(path));
}
Config Config::parse(std::string_view json) {
  return config_from(parse_json(json, "config"), "config");
}

std::vector<Config> Config::open_list(const std::filesystem::path& path) {
  const auto root = std::make_shared<const Json>(read_json(path));
  if (!root->is_array() ||
      !std::all_of(root->begin(), root->end(), std::mem_fn(&Json::is_object))) {
    fail("{}: expected a list of JSON objects; download the file again", path);
  }
  std::vector<Config> list;
  for (const Json& object : *root) {
    list.push_back(ConfigImpl::make({root, &object}, fmt::format("{}: [{}].", path, list.size())));
  }
  return list;
}

bool Config::has(std::string_view key) const { return value_at(*this, key) != nullptr; }
bool Config::is_null(std::string_view key) const {
  return impl_->object->contains(key) && !has(key);
}
bool Config::is_object(std::string_view key) const {
  return has(key) && value_at(*this, key)->is_object();
}
bool Config::is_list(std::string_view key) const {
  return has(key) && value_at(*this, key)->is_array();
}
bool Config::is_text(std::string_view key) const {
  return has(key) && value_at(*this, key)->is_string();
}
bool Config::is_neutral(std::string_view key, double number) const {
  const Json* value = value_at(*this, key);
  return !value || value->empty() || *value == false || *value == number;
}
bool Config::empty() const { return impl_->object->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : impl_->object->items()) keys.push_back(item.key());
  return keys;
}

Config Config::without(std::string_view key) const {
  auto rest = std::make_shared<Json>(*impl_->object);
  rest->erase(std::string(key));
  return ConfigImpl::make(std::move(rest), impl_->location);
}

std::string_view Config::spelling(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (has(key)) return key;
  }
  return *keys.begin();
}

void Config::refuse(std::string_view key, std::string_view complaint) const {
  fail("{}{} {}", impl_->location, key, complaint);
}

void Config::unsupported(std::string_view key, std::string_view value,
                         std::string_view choices) const {
  refuse(key,
         fmt::format("is {}, which is not supported; use a model with {}", quote(value), choices));
}

std::int64_t Config::integer(std::string_view key, Range<std::int64_t> range,
                             std::optional<std::int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : Setting{*this, key}.integer(range);
}

double Config::number(std::string_view key, Range<double> range,
                      std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : Setting{*this, key}.number(range);
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = value_at(*this, key);
  if (!value) return fallback;
  if (!value->is_boolean()) Setting{*this, key}.mismatch("true or false");
  return value->get<bool>();
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? Setting{*this, key}.text() : std::string(fallback);
}

Activation Config::activation(std::string_view key, Activation fallback) const {
  if (!has(key)) return fallback;
  const std::string name = text(key, "");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::gelu_tanh;
  unsupported(key, name, "silu, relu, gelu or gelu_pytorch_tanh");
}

std::vector<std::int64_t> Config::integers(std::string_view key, Range<std::int64_t> range) const {
  std::vector<std::int64_t> values;
  for (const Setting& element : Setting{*this, key}.elements())
    values.push_back(element.integer(range));
  return values;
}

std::vector<double> Config::numbers(std::string_view key, Range<double> range) const {
  std::vector<double> values;
  for (const Setting& element : Setting{*this, key}.elements())
    values.push_back(element.number(range));
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Setting& element : Setting{*this, key}.elements()) values.push_back(element.text());
  return values;
}

Config Config::list(std::string_view key) const {
  if (is_object(key)) Setting{*this, key}.mismatch("a list");
  auto items = std::make_shared<Json>(Json::object());
  for (const Setting& element : Setting{*this, key}.elements())
    items->emplace(std::to_string(items->size()), *element.value);
  return ConfigImpl::make(std::move(items), fmt::format("{}{}.", impl_->location, key));
}

Config Config::object(std::string_view key) const {
  const Json* value = value_at(*this, key);
  if (value && !value->is_object()) Setting{*this, key}.mismatch("an object");
  return ConfigImpl::make(value ? std::shared_ptr<const Json>(impl_->object, value)
                                : std::make_shared<const Json>(Json::object()),
                          fmt::format("{}{}.", impl_->location, key));
}

}  // namespace wick
