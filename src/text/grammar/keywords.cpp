// The keywords that constrain one type of value.

#include <cmath>

#include "text/grammar/formats.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_reader.h"
#include "text/tokenizer/unicode.h"

namespace wick::grammar {

void SchemaReader::require(bool holds, std::string_view reason) const {
  if (!holds) schemas_.refuse(current_.id, keyword_, reason);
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
  schema().types = 0;
  bool has_fractions = false;
  for (const OrderedJson& item : value) {  // A string iterates over itself.
    const std::string_view type = string(item);
    if (!types.contains(type)) {
      schemas_.refuse(current_.id, keyword_, fmt::format("names no JSON type: {}", quote(type)));
    }
    schema().types |= types.at(type);
    has_fractions |= type == "number";
  }
  if (!has_fractions) schema().numbers.keep_multiples(1);
  return true;
}

bool SchemaReader::read_number_keyword(const OrderedJson& value) {
  if (keyword_ == "multipleOf") {
    const double step = value.is_number() ? value.get<double>() : 0;
    require(step >= 1 && step == std::floor(step) && step < kEndless,
            fmt::format("is supported only for integers from 1 to {}", kEndless - 1));
    schema().numbers.keep_multiples(static_cast<std::uint64_t>(step));
    return true;
  }
  const bool is_lower = keyword_ == "minimum" || keyword_ == "exclusiveMinimum";
  if (!is_lower && keyword_ != "maximum" && keyword_ != "exclusiveMaximum") return false;
  require(value.is_number(), "must be a number");
  require(schema().numbers.bound(is_lower ? NumberRule::Side::kLower : NumberRule::Side::kUpper,
                                 value, keyword_.starts_with("exclusive")),
          fmt::format("needs numbers of more than the limit of {} digits", kMaxDigits));
  return true;
}

void SchemaReader::add_pattern(std::string_view pattern) {
  if (pattern.empty()) return;
  std::shared_ptr<const Automaton>& automaton = patterns_[std::string(pattern)];
  if (automaton == nullptr) {
    const auto refuse = [&](std::string_view reason) { require(false, reason); };
    automaton = std::make_shared<Automaton>(compile_pattern(pattern, budget_, refuse));
  }
  schema().strings.push_back(automaton);
}

bool SchemaReader::read_string_keyword(const OrderedJson& value) {
  if (keyword_ == "minLength") {
    schema().length.least = count(value);
  } else if (keyword_ == "maxLength") {
    schema().length.most = count(value);
  } else if (keyword_ == "pattern") {
    add_pattern(string(value));
  } else if (keyword_ == "format") {
    const std::optional<std::string> pattern = format_pattern(string(value));
    require(pattern.has_value(), fmt::format("is not supported for {}", quote(string(value))));
    add_pattern(*pattern);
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
  } else if (keyword_ == "prefixItems") {
    schema().prefix_items = children(value);
  } else if (keyword_ == "items") {
    require(!value.is_array(), "must be one schema; a tuple takes \"prefixItems\"");
    schema().items = child(value);
  } else {
    return false;
  }
  return true;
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
  } else if (keyword_ == "additionalProperties") {
    schema().additional_properties = child(value);
  } else if (keyword_ == "propertyNames") {
    schema().property_names = child(value);
  } else {
    return false;
  }
  return true;
}

}  // namespace wick::grammar
