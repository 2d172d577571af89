#include "server/openai/reply_fields.h"

#include <set>

namespace wick::server::openai {
namespace {

Field details_of(const Field& object, Nesting nesting) {
  return nesting == Nesting::flat ? object : object[object["type"].string()];
}

}  // namespace

void read_tool_choice(const Field& choice, Nesting nesting,
                      const std::function<std::string(const Field&)>& name_of,
                      ChatRequest& request) {
  if (!choice || choice.json() == "auto") return;
  if (choice.json() == "none") return request.forbid_calls();
  if (choice.json() == "required") return request.require_call(choice);
  if (!choice.json().is_object()) choice.expected(R"("none", "auto", "required" or an object)");
  if (choice["type"].string() != "allowed_tools") {
    choice["type"].expect_type("function");
    return request.require_call(choice, name_of(details_of(choice, nesting)));
  }
  const Field allowed = details_of(choice, nesting);
  std::set<std::string> names;
  for (const Field& tool : allowed["tools"].items(kMaxTools)) {
    if (tool["type"].string() == "function") names.insert(name_of(details_of(tool, nesting)));
  }
  request.allow_only(names);
  const std::string mode = allowed["mode"].string_or("auto");
  if (mode == "required") return request.require_call(choice);
  if (mode != "auto") allowed["mode"].expected(R"("auto" or "required")");
}

std::optional<ContentSchema> read_content_format(const Field& format, Nesting nesting) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].string();
  if (type == "text") return std::nullopt;
  if (type == "json_schema") {
    const Field details = details_of(format, nesting);
    return ContentSchema{details["schema"].object(), format.path(),
                         details["strict"].boolean_or(false)};
  }
  if (type != "json_object") format["type"].expected(R"("text", "json_object" or "json_schema")");
  // huggingface_hub's client rewrites json_schema to the first, and llama.cpp takes the second.
  for (const Field& schema : {format["value"], format["schema"]}) {
    if (schema) return ContentSchema{schema.object(), format.path()};
  }
  return ContentSchema{OrderedJson::object({{"type", "object"}}), format.path()};
}

}  // namespace wick::server::openai
