// The keywords that constrain one type of value.

#include <cmath>

#include "text/grammar/formats.h"
#include "text/grammar/schema_reader.h"
#include "text/tokenizer/unicode.h"
#include "wick/error.h"

namespace wick::grammar {

void SchemaReader::require(bool holds, std::string_view reason) const {
  if (!holds) faulty(reason);
}

std::string_view SchemaReader::name(std::string_view text) {
  budget_.spend(1 + text.size());
  require(tokenization::is_utf8(text), "is not UTF-8");
  return text;
}

std::string_view SchemaReader::string(const OrderedJson& value) {
  require(value.is_string(), "needs a string");
  return name(value.get_ref<const std::string&>());
}

std::int32_t SchemaReader::count(const OrderedJson& value) const {
  const double number = value.is_number() ? value.get<double>() : -1;
  require(number >= 0 && number == std::floor(number), "must be an integer, and not negative");
  return static_cast<std::int32_t>(std::min<double>(number, kEndless));
}

bool SchemaReader::read_type(const OrderedJson& value) {
  static const std::map<std::string_view, Types> types = {
      {"null", bit(Type::kNull)},      {"boolean", bit(Type::kTrue) | bit(Type::kFalse)},
      {"integer", bit(Type::kNumber)}, {"number", bit(Type::kNumber)},
      {"string", bit(Type::kString)},  {"array", bit(Type::kArray)},
      {"object", bit(Type::kObject)}};
  if (keyword_ != "type") return false;
  require(value.is_string() || value.is_array(), "must be a string or a list of strings");
  Types allowed = 0;
  bool has_fractions = false;
  for (const OrderedJson& item : value) {  // A string iterates over itself.
    const std::string_view type = string(item);
    if (!types.contains(type)) faulty(fmt::format("names no JSON type: {}", quote(type)));
    allowed |= types.at(type);
    has_fractions |= type == "number";
  }
  if (current_.role == Role::kNames && allowed == bit(Type::kNumber)) {
    add_strings(compiled(has_fractions ? R"(^-?\d+(\.\d+)?(e[+-]\d+)?$)" : R"(^-?\d+$)"));
    allowed = bit(Type::kString);
  }
  schema().types = allowed;
  schema().is_integer = !has_fractions;
  return true;
}

bool SchemaReader::read_number_keyword(const OrderedJson& value) {
  if (keyword_ == "multipleOf") {
    require(value.is_number() && value.get<double>() > 0, "must be a number above 0");
    schema().multiple_of = Step::of(size_of(value));
    if (!schema().multiple_of) cannot_hold("has too many digits");
    return true;
  }
  const bool is_lower = keyword_ == "minimum" || keyword_ == "exclusiveMinimum";
  if (!is_lower && keyword_ != "maximum" && keyword_ != "exclusiveMaximum") return false;
  // In draft 4 and OpenAPI 3.0, the exclusive keyword is a flag on the other.
  const OrderedJson& exclusive = sibling(is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
  const bool is_exclusive = &value == &exclusive;
  if (is_exclusive && value.is_boolean() && sibling(is_lower ? "minimum" : "maximum").is_number()) {
    return true;
  }
  require(value.is_number() && std::isfinite(value.get<double>()), "must be a number");
  schema().bounds.push_back(
      {is_lower ? Side::kLower : Side::kUpper, &value, is_exclusive || exclusive == true});
  return true;
}

// Each pattern has a budget of its own, so that a costly one does not take the schema with it.
Strings SchemaReader::compiled(std::string_view pattern) {
  const auto [entry, is_new] = patterns_.try_emplace(pattern);
  if (is_new && budget_.may_attempt()) {
    Budget attempt;
    try {
      entry->second = compile_pattern(pattern, dialect_, attempt);
    } catch (const Error& error) {
      budget_.write_off(attempt);
      cannot_hold(
          attempt.is_exceeded()
              ? fmt::format("takes more than the limit of {} steps to compile", kMaxCompileSteps)
              : error.what());
    }
    budget_.spend(attempt.spent());
  }
  if (entry->second.automaton == nullptr) cannot_hold();
  return entry->second;
}

void SchemaReader::add_strings(const Strings& strings) {
  schema().strings.push_back(strings.automaton);
  schema().length.intersect({.most = strings.most_chars});
}

void SchemaReader::read_format(std::string_view format) {
  // Only its length tells Pydantic's HttpUrl from other URLs.
  constexpr int kHttpUrlChars = 2083;
  const bool is_pydantic = dialect_ == Dialect::kPydantic;
  if (is_pydantic && format == "uri" && sibling("maxLength") == kHttpUrlChars)
    format = kHttpUrlFormat;
  // Zod 4 spells out all that it takes in a pattern, and names the format that comes closest.
  const OrderedJson& pattern = sibling("pattern");
  const std::string_view source = pattern.is_string() ? string(pattern) : "";
  const bool is_spelt_out = source.starts_with('^') && source.ends_with('$');
  if (const auto strings = format_strings(format, is_pydantic || is_spelt_out))
    add_strings(*strings);
}

bool SchemaReader::read_string_keyword(const OrderedJson& value) {
  if (keyword_ == "minLength") {
    schema().length.intersect({.least = count(value)});
  } else if (keyword_ == "maxLength") {
    schema().length.intersect({.most = count(value)});
  } else if (keyword_ == "pattern") {
    add_strings(compiled(string(value)));
  } else if (keyword_ == "format") {
    read_format(string(value));
  } else {
    return false;
  }
  return true;
}

bool SchemaReader::read_array_keyword(const OrderedJson& value) {
  if (keyword_ == "minItems") {
    schema().item_count.least = count(value);
  } else if (keyword_ == "maxItems") {
    schema().item_count.most = count(value);
  } else if (keyword_ == "prefixItems" || (keyword_ == "items" && value.is_array())) {
    schema().prefix_items = children(value);
  } else if (keyword_ == "items" ||
             (keyword_ == "additionalItems" && sibling("items").is_array())) {
    schema().items = child(value);
  } else if (keyword_ == "uniqueItems" && value != false) {
    cannot_hold();
  } else {
    return false;
  }
  return true;
}

void SchemaReader::read_pattern_properties(const OrderedJson& value) {
  require(value.is_object(), "must be an object");
  decltype(Schema::pattern_properties) all;
  for (const auto& [pattern, member] : value.get_ref<const OrderedJson::object_t&>()) {
    const Strings names = compiled(name(pattern));
    if (names.most_chars != kEndless)
      cannot_hold("looks ahead for a length, which is not supported");
    all.emplace_back(names.automaton, child(member, pattern));
  }
  schema().pattern_properties = std::move(all);
}

bool SchemaReader::read_object_keyword(const OrderedJson& value) {
  if (keyword_ == "properties") {
    require(value.is_object(), "must be an object");
    schema().properties.emplace();
    for (const auto& [key, member] : value.get_ref<const OrderedJson::object_t&>()) {
      const std::string_view checked = name(key);
      schema().properties->emplace_back(checked, child(member, checked));
    }
  } else if (keyword_ == "required") {
    require(value.is_array(), "must be a list of names");
    for (const OrderedJson& item : value) schema().required.push_back(string(item));
  } else if (keyword_ == "discriminator" && value.contains("propertyName")) {
    // Pydantic cannot read a union without its tag, even if each branch has a default for it.
    schema().required.push_back(string(value.at("propertyName")));
  } else if (keyword_ == "patternProperties") {
    read_pattern_properties(value);
  } else if (keyword_ == "additionalProperties") {
    schema().additional_properties = child(value);
  } else if (keyword_ == "unevaluatedProperties") {
    schema().unevaluated_properties = child(value);
  } else if (keyword_ == "propertyNames") {
    schema().property_names = child(value);
  } else if (keyword_ == "minProperties") {
    schema().property_count.least = count(value);
  } else if (keyword_ == "maxProperties") {
    schema().property_count.most = count(value);
  } else {
    return false;
  }
  return true;
}

}  // namespace wick::grammar
