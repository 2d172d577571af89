#include "formats/config.h"

#include <algorithm>
#include <functional>

#include "formats/json_field.h"

namespace wick {
namespace {

const Json* value_at(const Config& config, std::string_view key) {
  const Json& object = *ConfigImpl::of(config).object;
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

/// A value in a config, whose path starts with the file.
struct Setting : JsonField<Setting> {
  using JsonField::JsonField;
  Setting(const Config& config, std::string_view key)
      : JsonField(value_at(config, key), ConfigImpl::of(config).location + std::string(key)) {}

  /// A lone value counts as a list of one.
  std::vector<Setting> elements() const {
    if (json().is_array()) return items();
    return *this ? std::vector{*this} : std::vector<Setting>();
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail("{} must be {}, but is {}; correct it, or download the file again", path(), what, found());
  }
};

Config config_from(Json root, const std::string& source) {
  if (!root.is_object()) {
    fail("{}: expected a JSON object, but found {}; download the file again", source,
         Setting(root).found());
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
  return fallback && !has(key) ? *fallback : Setting(*this, key).integer(range.min, range.max);
}

double Config::number(std::string_view key, Range<double> range,
                      std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : Setting(*this, key).number(range.min, range.max);
}

bool Config::flag(std::string_view key, bool fallback) const {
  return Setting(*this, key).boolean_or(fallback);
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  return Setting(*this, key).string_or(fallback);
}

Activation Config::activation(std::string_view key, Activation fallback) const {
  if (!has(key)) return fallback;
  const std::string name = text(key, "");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::gelu_tanh;
  if (name == "relu2") return Activation::relu_squared;
  unsupported(key, name, "silu, relu, relu2, gelu or gelu_pytorch_tanh");
}

std::vector<std::int64_t> Config::integers(std::string_view key, Range<std::int64_t> range) const {
  std::vector<std::int64_t> values;
  for (const Setting& element : Setting(*this, key).elements())
    values.push_back(element.integer(range.min, range.max));
  return values;
}

std::vector<double> Config::numbers(std::string_view key, Range<double> range) const {
  std::vector<double> values;
  for (const Setting& element : Setting(*this, key).elements())
    values.push_back(element.number(range.min, range.max));
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Setting& element : Setting(*this, key).elements()) values.push_back(element.string());
  return values;
}

Config Config::list(std::string_view key) const {
  if (is_object(key)) Setting(*this, key).expected("a list");
  auto items = std::make_shared<Json>(Json::object());
  for (const Setting& element : Setting(*this, key).elements())
    items->emplace(std::to_string(items->size()), element.json());
  return ConfigImpl::make(std::move(items), fmt::format("{}{}.", impl_->location, key));
}

Config Config::object(std::string_view key) const {
  const Json* value = value_at(*this, key);
  if (value && !value->is_object()) Setting(*this, key).expected("an object");
  return ConfigImpl::make(value ? std::shared_ptr<const Json>(impl_->object, value)
                                : std::make_shared<const Json>(Json::object()),
                          fmt::format("{}{}.", impl_->location, key));
}

}  // namespace wick
