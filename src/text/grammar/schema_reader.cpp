#include "text/grammar/schema_reader.h"

namespace wick::grammar {
namespace {

/// Keywords that constrain, and that masks cannot hold. Any other unknown one is an annotation.
bool is_unsupported(std::string_view keyword) {
  static const std::set<std::string_view> keywords = {
      "$dynamicRef",       "$recursiveRef",    "contains", "dependencies",
      "dependentRequired", "dependentSchemas", "if",       "unevaluatedItems"};
  return keywords.contains(keyword);
}

bool may_declare_properties(std::string_view keyword) {
  static const std::set<std::string_view> keywords = {
      "$dynamicRef",  "$recursiveRef",     "$ref",
      "dependencies", "dependentRequired", "dependentSchemas",
      "if",           "properties",        "patternProperties"};
  return keywords.contains(keyword);
}

/// Pydantic gives each model a title and names no dialect, as Zod and schemars do.
Dialect dialect_of(const OrderedJson& root) {
  return root.contains("title") && !root.contains("$schema") ? Dialect::kPydantic
                                                             : Dialect::kStandard;
}

}  // namespace

Schemas SchemaReader::read(const OrderedJson& root) && {
  root_ = &root;
  dialect_ = dialect_of(root);
  enqueue({&root, {&root, Schemas::kRoot}}, kAbsent, "");
  for (; !queue_.empty(); queue_.pop_front()) {
    current_ = queue_.front();
    try {
      current_.role == Role::kLiteral ? read_literal(*current_.json)
                                      : read_keywords(*current_.json);
    } catch (const Relaxed&) {
      schema() = {.parent = schema().parent};
    }
  }
  schemas_.check_indirection();
  return std::move(schemas_);
}

void SchemaReader::faulty(std::string_view reason) const {
  if (schemas_.rigor() == Rigor::kAdvisory) throw Relaxed{};
  schemas_.refuse(current_.id, keyword_, reason);
}

void SchemaReader::cannot_hold(std::string_view reason) const {
  schemas_.refuse_if_strict(current_.id, keyword_, reason);
  throw Relaxed{};
}

const OrderedJson& SchemaReader::sibling(const char* keyword) const {
  static const OrderedJson null;
  const auto found = current_.json->find(keyword);
  return found != current_.json->end() ? *found : null;
}

SchemaId SchemaReader::enqueue(Task task, SchemaId parent, std::string step) {
  const auto [entry, is_new] = ids_.try_emplace({task.json, task.role}, schemas_.size());
  if (is_new) {
    task.id = schemas_.add({.parent = parent, .step = std::move(step)});
    queue_.push_back(task);
  }
  return entry->second;
}

SchemaId SchemaReader::child(const OrderedJson& json, std::string_view name) {
  return enqueue({&json, current_.base, keyword_ == "propertyNames" ? Role::kNames : current_.role},
                 current_.id, fmt::format("{}{}{}", keyword_, name.empty() ? "" : "/", name));
}

std::vector<SchemaId> SchemaReader::children(const OrderedJson& list) {
  require(list.is_array(), "must be a list of schemas");
  std::vector<SchemaId> ids;
  for (const OrderedJson& item : list) ids.push_back(child(item, std::to_string(ids.size())));
  return ids;
}

SchemaId SchemaReader::add_part(Schema part) {
  part.parent = current_.id;
  part.constrains = true;
  return schemas_.add(std::move(part));
}

void SchemaReader::add_choice(std::vector<SchemaId> branches) {
  require(!branches.empty(), "must not be empty");
  const bool is_exclusive = keyword_ == "oneOf" && schemas_.rigor() == Rigor::kStrict;
  schema().all_of.push_back(
      add_part({.any_of = std::move(branches), .is_exclusive = is_exclusive}));
}

void SchemaReader::read_keywords(const OrderedJson& json) {
  if (json.is_boolean()) {
    schema().constrains = !json.get<bool>();
    schema().types = json.get<bool>() ? kAllTypes : 0;
    return;
  }
  if (!json.is_object()) {
    if (schemas_.rigor() == Rigor::kAdvisory) return;
    fail("schema: {} must be an object or a boolean, not of type {}", schemas_.path(current_.id),
         json.type_name());
  }
  budget_.spend(Budget::kAllocation * json.size());
  if (has_own_id(json)) current_.base = {&json, current_.id};
  if (sibling("nullable") == true) {  // OpenAPI's way to allow null besides.
    keyword_ = "nullable";
    const SchemaId rest = schemas_.add({.parent = current_.id});
    add_choice({add_part({.types = bit(Type::kNull)}), rest});
    current_.id = rest;
  }
  for (const auto& [keyword, value] : json.get_ref<const OrderedJson::object_t&>()) {
    keyword_ = keyword;
    try {
      read_keyword(value);
    } catch (const Relaxed&) {
      constexpr std::size_t kStepsPerThrow = 1000;
      budget_.spend(kStepsPerThrow);
      if (may_declare_properties(keyword)) schema().constrains = schema().has_unknown_names = true;
      if (keyword == "patternProperties") opened_.insert(&json);
    }
  }
  if (opened_.contains(&json)) schema().additional_properties = kAbsent;
}

void SchemaReader::read_keyword(const OrderedJson& value) {
  if (is_unsupported(keyword_)) cannot_hold();
  if (read_applicator(value)) return;
  schema().constrains |= read_type(value) || read_number_keyword(value) ||
                         read_string_keyword(value) || read_array_keyword(value) ||
                         read_object_keyword(value);
}

bool SchemaReader::read_applicator(const OrderedJson& value) {
  if (keyword_ == "$ref") {
    schema().all_of.push_back(resolve(string(value)));
  } else if (keyword_ == "allOf") {
    for (const SchemaId id : children(value)) schema().all_of.push_back(id);
    if (schemas_.rigor() != Rigor::kStrict) open_intersected_objects(value);
  } else if (keyword_ == "anyOf" || keyword_ == "oneOf") {
    add_choice(children(value));
  } else if (keyword_ == "enum") {
    require(value.is_array(), "must be a list");
    read_enum(value.get_ref<const OrderedJson::array_t&>());
  } else if (keyword_ == "const") {
    read_enum({&value, 1});
  } else if (keyword_ == "not") {
    read_not(value);
  } else {
    return false;
  }
  return true;
}

// Zod 4 closes each side of an intersection against the other's properties, so that no object would
// satisfy both. What neither declares stays out all the same.
void SchemaReader::open_intersected_objects(const OrderedJson& parts) {
  const auto is_closed = [](const OrderedJson& part) {
    return part.contains("properties") && part.contains("additionalProperties") &&
           part.at("additionalProperties") == false;
  };
  if (parts.size() < 2 || !std::ranges::all_of(parts, is_closed)) return;
  for (const OrderedJson& part : parts) opened_.insert(&part);
}

}  // namespace wick::grammar
