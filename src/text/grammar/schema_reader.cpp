#include "text/grammar/schema_reader.h"

#include <charconv>
#include <set>

namespace wick::grammar {
namespace {

/// Keywords that constrain, and that masks cannot honour. Any other unknown one is an annotation.
bool is_unsupported(std::string_view keyword, const OrderedJson& value) {
  static const std::set<std::string_view> keywords = {"$dynamicRef",          "$recursiveRef",
                                                      "additionalItems",      "contains",
                                                      "dependencies",         "dependentRequired",
                                                      "dependentSchemas",     "if",
                                                      "maxProperties",        "not",
                                                      "patternProperties",    "unevaluatedItems",
                                                      "unevaluatedProperties"};
  if (keyword == "uniqueItems") return value != false;
  if (keyword == "minProperties") return value != 0;
  return keywords.contains(keyword);
}

/// Undoes the escapes of a URI and of a JSON Pointer.
std::string unescape_step(std::string_view step) {
  std::string text;
  for (std::size_t i = 0; i < step.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = step.data() + i + 1;
    if (step[i] == '%' && i + 2 < step.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      text += static_cast<char>(byte);
      i += 2;
    } else if (step[i] == '~' && i + 1 < step.size() && (*digits == '0' || *digits == '1')) {
      text += step[++i] == '0' ? '~' : '/';
    } else {
      text += step[i];
    }
  }
  return text;
}

/// A member of an object or an item of an array, or null.
const OrderedJson* step_into(const OrderedJson& json, const std::string& step) {
  if (const auto member = json.find(step); member != json.end()) return &*member;
  std::size_t index = 0;
  const char* end = step.data() + step.size();
  const auto [stop, error] = std::from_chars(step.data(), end, index);
  const bool is_index = json.is_array() && error == std::errc{} && stop == end;
  return is_index && index < json.size() ? &json[index] : nullptr;
}

bool has_own_id(const OrderedJson& json) {
  const auto id = json.find("$id");
  return id != json.end() && id->is_string() && !id->get_ref<const std::string&>().starts_with('#');
}

}  // namespace

Schemas SchemaReader::read(const OrderedJson& root) && {
  current_.base = {&root, Schemas::kRoot};
  enqueue(root, kAbsent, "", false);
  for (; !queue_.empty(); queue_.pop_front()) {
    current_ = queue_.front();
    current_.is_literal ? read_literal(*current_.json) : read_keywords(*current_.json);
  }
  schemas_.check_indirection();
  return std::move(schemas_);
}

SchemaId SchemaReader::enqueue(const OrderedJson& json, SchemaId parent, std::string step,
                               bool is_literal) {
  const auto [entry, is_new] = ids_.try_emplace({&json, is_literal}, schemas_.size());
  if (is_new) {
    schemas_.add({.parent = parent, .step = std::move(step)});
    queue_.push_back({&json, entry->second, current_.base, is_literal});
  }
  return entry->second;
}

SchemaId SchemaReader::child(const OrderedJson& json, std::string_view name) {
  return enqueue(json, current_.id, fmt::format("{}{}{}", keyword_, name.empty() ? "" : "/", name),
                 false);
}

std::vector<SchemaId> SchemaReader::children(const OrderedJson& list) {
  require(list.is_array(), "must be a list of schemas");
  std::vector<SchemaId> ids;
  for (const OrderedJson& item : list) ids.push_back(child(item, std::to_string(ids.size())));
  return ids;
}

SchemaId SchemaReader::resolve(std::string_view reference) {
  require(reference == "#" || reference.starts_with("#/"),
          "must point into the same schema, as \"#/$defs/Name\" does");
  const auto [entry, is_new] = references_.try_emplace({current_.base.id, reference});
  if (!is_new) return entry->second;
  const OrderedJson* target = current_.base.json;
  for (std::size_t slash = 1; slash < reference.size();) {
    const std::size_t end = std::min(reference.find('/', slash + 1), reference.size());
    budget_.spend(target->size() / 2);
    target = step_into(*target, unescape_step(reference.substr(slash + 1, end - slash - 1)));
    if (target == nullptr) {
      schemas_.refuse(current_.id, keyword_,
                      fmt::format("points to nothing: {}", quote(reference)));
    }
    slash = end;
  }
  const std::string_view step = reference.substr(std::min<std::size_t>(2, reference.size()));
  return entry->second = enqueue(*target, current_.base.id, std::string(step), false);
}

void SchemaReader::read_keywords(const OrderedJson& json) {
  if (json.is_boolean()) {
    schema().constrains = !json.get<bool>();
    schema().types = json.get<bool>() ? kAllTypes : 0;
    return;
  }
  if (!json.is_object()) {
    fail("schema: {} must be an object or a boolean, not of type {}", schemas_.path(current_.id),
         json.type_name());
  }
  budget_.spend(Budget::kAllocation * json.size());
  if (has_own_id(json)) current_.base = {&json, current_.id};
  for (const auto& [keyword, value] : json.get_ref<const OrderedJson::object_t&>()) {
    keyword_ = keyword;
    require(!is_unsupported(keyword, value), "is not supported");
    if (read_applicator(value)) continue;
    schema().constrains |= read_type(value) || read_number_keyword(value) ||
                           read_string_keyword(value) || read_array_keyword(value) ||
                           read_object_keyword(value);
  }
}

bool SchemaReader::read_applicator(const OrderedJson& value) {
  if (keyword_ == "$ref") {
    schema().all_of.push_back(resolve(string(value)));
  } else if (keyword_ == "allOf") {
    for (const SchemaId id : children(value)) schema().all_of.push_back(id);
  } else if (keyword_ == "anyOf" || keyword_ == "oneOf") {
    add_choice(children(value));
  } else if (keyword_ == "enum") {
    read_enum(value);
  } else if (keyword_ == "const") {
    schema().all_of.push_back(enqueue(value, current_.id, "", true));
  } else {
    return false;
  }
  return true;
}

void SchemaReader::add_choice(std::vector<SchemaId> branches) {
  require(!branches.empty(), "must not be empty");
  schema().all_of.push_back(schemas_.add({.parent = current_.id,
                                          .any_of = std::move(branches),
                                          .is_exclusive = keyword_ == "oneOf",
                                          .constrains = true}));
}

Schema SchemaReader::of_words(std::vector<std::string_view> words) {
  return {.parent = current_.id,
          .constrains = true,
          .types = bit(Type::kString),
          .strings = {std::make_shared<Automaton>(Automaton::of_words(std::move(words), budget_))}};
}

void SchemaReader::read_enum(const OrderedJson& values) {
  require(values.is_array(), "must be a list");
  std::vector<SchemaId> branches;
  std::vector<std::string_view> words;
  for (const OrderedJson& value : values) {
    if (value.is_string()) {
      words.push_back(string(value));
    } else {
      branches.push_back(enqueue(value, current_.id, "", true));
    }
  }
  if (!words.empty()) branches.push_back(schemas_.add(of_words(std::move(words))));
  add_choice(std::move(branches));
}

void SchemaReader::read_literal(const OrderedJson& value) {
  keyword_ = "const";
  Schema& literal = schema();
  literal.constrains = true;
  if (value.is_string()) {
    literal.types = bit(Type::kString);
    literal.strings = of_words({string(value)}).strings;
  } else if (value.is_number()) {
    literal.types = bit(Type::kNumber);
    if (value.is_number_integer()) literal.numbers.keep_multiples(1);
    require(literal.numbers.bound(NumberRule::Side::kLower, value, false) &&
                literal.numbers.bound(NumberRule::Side::kUpper, value, false) &&
                !literal.numbers.is_empty(),
            fmt::format("has a number with more than the limit of {} digits", kMaxDigits));
  } else if (value.is_array()) {
    literal.types = bit(Type::kArray);
    for (const OrderedJson& item : value) {
      literal.prefix_items.push_back(enqueue(item, current_.id, "", true));
    }
    const auto size = static_cast<std::int32_t>(value.size());
    literal.item_count = {size, size};
  } else if (value.is_object()) {
    literal.types = bit(Type::kObject);
    literal.properties.emplace();
    for (const auto& [key, member] : value.get_ref<const OrderedJson::object_t&>()) {
      literal.properties->emplace_back(name(key), enqueue(member, current_.id, "", true));
      literal.required.emplace_back(key);
    }
    literal.additional_properties =
        schemas_.add({.parent = current_.id, .constrains = true, .types = 0});
  } else {
    literal.types = bit(value.is_null() ? Type::kNull : value == true ? Type::kTrue : Type::kFalse);
  }
}

}  // namespace wick::grammar
