#include "chat/argument_values.h"

#include <fmt/core.h>

#include <set>
#include <vector>

#include "wick/error.h"

namespace wick {
namespace {

/// References may form a cycle.
constexpr std::size_t kMaxSchemasPerArgument = 64;

void append_escaped(char c, std::string& json) {
  if (c == '"' || c == '\\') {
    json += {'\\', c};
  } else if (c == '\n') {
    json += "\\n";
  } else if (static_cast<unsigned char>(c) < ' ') {
    json += fmt::format("\\u{:04x}", static_cast<int>(c));
  } else {
    json += c;
  }
}

/// After a backslash. As in Python, one that starts no escape stands for itself.
std::string read_escape(TextCursor& cursor) {
  const char c = cursor.peek();
  if (std::string_view(R"("\/bfnrtux')").find(c) == std::string_view::npos) return R"(\\)";
  cursor.take_char();
  if (c == 'x') return R"(\u00)";
  return c == '\'' ? std::string{c} : std::string{'\\', c};
}

std::optional<std::string> read_quoted(TextCursor& cursor) {
  const std::optional<char> quote = cursor.take_char();
  std::string json = "\"";
  while (const std::optional<char> c = cursor.take_char()) {
    if (c == quote) return json + '"';
    if (c == '\\') {
      json += read_escape(cursor);
    } else {
      append_escaped(*c, json);
    }
  }
  return std::nullopt;
}

std::optional<std::string> read_word(TextCursor& cursor, bool may_be_key) {
  const std::string_view written = cursor.take_before(",:{}[]()<\"'");
  const std::string_view word = without_outer_spaces(written);
  if (may_be_key && cursor.peek() == ':') return json_string(word);
  if (word == "True") return "true";
  if (word == "False") return "false";
  if (word == "None") return "null";
  return Json::accept(word) ? std::optional<std::string>(written) : std::nullopt;
}

std::optional<std::string> read_scalar(TextCursor& cursor, std::string_view verbatim_quote) {
  if (cursor.peek() == '"' || cursor.peek() == '\'') return read_quoted(cursor);
  if (verbatim_quote.empty() || !cursor.take(verbatim_quote)) {
    return read_word(cursor, /*may_be_key=*/!verbatim_quote.empty());
  }
  const std::optional<std::string_view> text = cursor.take_through(verbatim_quote);
  return text ? std::optional(json_string(*text)) : std::nullopt;
}

const OrderedJson kNoSchema;

const OrderedJson& schema_member(const OrderedJson& schema, std::string_view key) {
  const auto found = schema.find(key);
  return found != schema.end() ? *found : kNoSchema;
}

/// What a reference such as "#/$defs/Place" names.
const OrderedJson& referenced(const OrderedJson& reference, const OrderedJson& root) {
  if (!reference.is_string()) return kNoSchema;
  TextCursor path(reference.get_ref<const std::string&>());
  const OrderedJson* schema = path.take("#") ? &root : &kNoSchema;
  while (path.take("/")) schema = &schema_member(*schema, path.take_before("/"));
  return *schema;
}

/// What a tool's `parameters` say of one value in its arguments.
class ValueSchema {
 public:
  /// Of the arguments as a whole.
  explicit ValueSchema(const OrderedJson& parameters) : ValueSchema({&parameters}, parameters) {}

  ValueSchema property(std::string_view key) const {
    std::vector<const OrderedJson*> inner = schemas_;
    for (auto& schema : inner) schema = &schema_member(schema_member(*schema, "properties"), key);
    return {inner, root_};
  }

  ValueSchema item() const {
    std::vector<const OrderedJson*> inner = schemas_;
    for (auto& schema : inner) {
      schema = schema->contains("prefixItems") ? &kNoSchema : &schema_member(*schema, "items");
    }
    return {inner, root_};
  }

  /// As `Json::type_name` calls them. Empty if the schema names none.
  std::set<std::string> types() const {
    std::set<std::string> types;
    for (const OrderedJson* schema : schemas_) {
      // Iterating over a single name gives that name.
      for (const OrderedJson& type : schema_member(*schema, "type")) {
        if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
      }
      for (const OrderedJson& item : schema_member(*schema, "enum")) types.insert(item.type_name());
      if (schema->contains("const")) types.insert(schema->at("const").type_name());
    }
    return types;
  }

 private:
  /// Takes in those that the schemas refer to or are combined from.
  ValueSchema(const std::vector<const OrderedJson*>& schemas, const OrderedJson& root)
      : root_(root) {
    for (const OrderedJson* schema : schemas) add(*schema);
    for (std::size_t next = 0; next < schemas_.size();) {
      const OrderedJson& parent = *schemas_[next++];
      add(referenced(schema_member(parent, "$ref"), root));
      for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
        for (const OrderedJson& branch : schema_member(parent, keyword)) add(branch);
      }
    }
  }

  void add(const OrderedJson& schema) {
    if (schema.is_object() && schemas_.size() < kMaxSchemasPerArgument) schemas_.push_back(&schema);
  }

  const OrderedJson& root_;
  std::vector<const OrderedJson*> schemas_;
};

/// As JSON, if all of `text` is one literal.
std::optional<std::string> whole_literal(std::string_view text) {
  text = without_outer_spaces(text);
  TextCursor cursor(text);
  const std::optional<std::string> literal = read_literal(cursor);
  return cursor.position() == text.size() ? literal : std::nullopt;
}

/// A JSON scalar in one of these types, if taking quotes off or putting them on gives one.
std::optional<std::string> in_types(const std::string& json, const std::set<std::string>& types) {
  const Json value = try_parse_json(json);
  if (types.contains(value.type_name())) return json;
  if (value.is_string()) {
    const std::optional<std::string> inner = whole_literal(value.get_ref<const std::string&>());
    return inner ? in_types(*inner, types) : std::nullopt;
  }
  if (value.is_null() || !types.contains("string")) return std::nullopt;
  return json_string(without_outer_spaces(json));
}

/// Works on the text, which is valid JSON, since parsing would respell numbers such as 1.10.
void copy_typed(TextCursor& cursor, const ValueSchema& schema, std::string& json) {
  const auto copy_spaces = [&] {
    json += cursor.take_spaces();
    return cursor.peek();
  };
  const char open = copy_spaces();
  if (open != '{' && open != '[') {
    const std::string scalar = read_scalar(cursor, {}).value();
    json += in_types(scalar, schema.types()).value_or(scalar);
    return;
  }
  // Each round starts at the opening bracket, or at a comma.
  for (char next = open; next != '}' && next != ']'; next = copy_spaces()) {
    json += cursor.take_bytes(1);
    if (const char first = copy_spaces(); first == '}' || first == ']') break;
    if (open == '[') {
      copy_typed(cursor, schema.item(), json);
      continue;
    }
    const std::string key = read_quoted(cursor).value();
    json += key;
    json += cursor.take_before(":");
    json += cursor.take_bytes(1);
    copy_typed(cursor, schema.property(Json::parse(key).get<std::string>()), json);
  }
  json += cursor.take_bytes(1);
}

}  // namespace

Json try_parse_json(std::string_view text) {
  try {
    return parse_unambiguous_json(text, "tool call");
  } catch (const Error&) {
    return Json::value_t::discarded;
  }
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) append_escaped(c, json);
  return json + '"';
}

std::optional<std::string> read_literal(TextCursor& cursor, std::string_view verbatim_quote) {
  std::string json;
  int depth = 0;
  do {
    json += cursor.take_spaces();
    char c = cursor.peek();
    if (c == '(' || c == ')') c = c == '(' ? '[' : ']';  // A tuple is an array.
    const bool opens = c == '{' || c == '[', closes = c == '}' || c == ']';
    if (opens || (depth > 0 && (closes || c == ',' || c == ':'))) {
      depth += int{opens} - int{closes};
      if (closes && without_outer_spaces(json).ends_with(',')) json.erase(json.rfind(','), 1);
      json += c;
      cursor.take_char();
    } else if (const std::optional<std::string> scalar = read_scalar(cursor, verbatim_quote)) {
      json += *scalar;
    } else {
      return std::nullopt;
    }
  } while (depth > 0);
  return std::string(without_outer_spaces(json));
}

std::string typed_value(std::string_view text, std::string_view key,
                        const OrderedJson& parameters) {
  const std::optional<std::string> literal = whole_literal(text);
  if (!literal) return json_string(text);
  const Json value = try_parse_json(*literal);
  if (value.is_discarded() || value.is_string()) return json_string(text);
  const std::set<std::string> types = ValueSchema(parameters).property(key).types();
  const bool is_text = types.contains("string") && !types.contains(value.type_name());
  return is_text ? json_string(text) : *literal;
}

std::string typed_arguments(std::string_view arguments, const OrderedJson& parameters) {
  TextCursor cursor(arguments);
  std::string json(cursor.take_before("{"));
  copy_typed(cursor, ValueSchema(parameters), json);
  return json.append(arguments.substr(cursor.position()));
}

}  // namespace wick
