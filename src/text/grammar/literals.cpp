// The keywords that list values: `enum`, `const`, and `not` of these.

#include "text/grammar/schema_reader.h"

namespace wick::grammar {
namespace {

Schema only_strings(Automaton automaton) {
  return {.types = bit(Type::kString),
          .strings = {std::make_shared<Automaton>(std::move(automaton))}};
}

}  // namespace

SchemaId SchemaReader::literal(const OrderedJson& value) {
  return enqueue({&value, current_.base, Role::kLiteral}, current_.id, "");
}

void SchemaReader::read_enum(std::span<const OrderedJson> values) {
  std::vector<SchemaId> branches;
  std::vector<std::string_view> words;
  std::deque<std::string> spelt;
  for (const OrderedJson& value : values) {
    if (value.is_string()) {
      words.push_back(string(value));
    } else if (current_.role == Role::kNames && value.is_number()) {
      words.emplace_back(spelt.emplace_back(value.dump()));
    } else {
      branches.push_back(literal(value));
    }
  }
  if (!words.empty() || branches.empty()) {
    branches.push_back(add_part(only_strings(Automaton::of_words(std::move(words), budget_))));
  }
  if (branches.size() == 1) {
    schema().all_of.push_back(branches[0]);
  } else {
    add_choice(std::move(branches));
  }
}

void SchemaReader::read_not(const OrderedJson& value) {
  if (value == false) return;
  require(value == true || value.is_object(), "must be a schema");
  if (value == true || value.empty()) return schema().all_of.push_back(add_part({.types = 0}));

  const bool is_const = value.contains("const");
  if (value.size() > 1 || !(is_const || (value.contains("enum") && value.front().is_array()))) {
    cannot_hold();
  }
  const OrderedJson& listed = value.front();
  if (is_const && listed.is_number()) {
    return add_choice(
        {add_part({.bounds = {{Side::kLower, &listed, true}}}),
         add_part({.types = bit(Type::kNumber), .bounds = {{Side::kUpper, &listed, true}}})});
  }
  if (is_const && !listed.is_string()) cannot_hold();
  std::vector<std::string_view> words;
  for (const OrderedJson& item : listed) {  // A string iterates over itself.
    if (!item.is_string()) cannot_hold();
    words.push_back(string(item));
  }
  Schema others = only_strings(complement(Automaton::of_words(std::move(words), budget_)));
  others.types = kAllTypes;
  schema().all_of.push_back(add_part(std::move(others)));
}

void SchemaReader::read_literal(const OrderedJson& value) {
  keyword_ = "const";
  Schema& only = schema();
  only.constrains = true;
  if (value.is_string()) {
    only.types = bit(Type::kString);
    only.strings = only_strings(Automaton::of_words({string(value)}, budget_)).strings;
  } else if (value.is_number()) {
    only.types = bit(Type::kNumber);
    only.is_integer = value.is_number_integer();
    only.bounds = {{Side::kLower, &value}, {Side::kUpper, &value}};
  } else if (value.is_array()) {
    only.types = bit(Type::kArray);
    for (const OrderedJson& item : value) only.prefix_items.push_back(literal(item));
    const auto size = static_cast<std::int32_t>(value.size());
    only.item_count = {size, size};
  } else if (value.is_object()) {
    only.types = bit(Type::kObject);
    only.properties.emplace();
    for (const auto& [key, member] : value.get_ref<const OrderedJson::object_t&>()) {
      only.properties->emplace_back(name(key), literal(member));
      only.required.emplace_back(key);
    }
    only.additional_properties = add_part({.types = 0});
  } else {
    only.types = bit(value.is_null() ? Type::kNull : value == true ? Type::kTrue : Type::kFalse);
  }
}

}  // namespace wick::grammar
