#include "chat/reply_rules.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/unicode.h"

namespace wick {
namespace {

OrderedJson parse_schema(std::string_view text, const std::string& path) {
  OrderedJson schema = parse_ordered_json(text, path);
  if (!schema.is_object()) fail("{}: expected a JSON Schema, which is an object", path);
  return schema;
}

std::vector<CallableTool> callable_tools(const std::vector<Tool>& tools) {
  if (tools.size() > kMaxTools) {
    fail("tools: there are {}, but the limit is {}", tools.size(), kMaxTools);
  }
  std::vector<CallableTool> callable;
  for (const Tool& tool : tools) {
    const std::string place = fmt::format("tools[{}]", callable.size());
    if (tool.name.empty()) fail("{}: the name is empty", place);
    if (!tokenization::is_utf8(tool.name) || !tokenization::is_utf8(tool.description)) {
      fail("{}: the name or the description is not UTF-8 text", place);
    }
    if (std::ranges::count(callable, tool.name, &CallableTool::name) > 0) {
      fail("{}: the name is {}, as is another tool's", place, quote(tool.name));
    }
    const std::string path = place + ".parameters";
    const OrderedJson parameters =
        tool.parameters.empty() ? OrderedJson::object() : parse_schema(tool.parameters, path);
    callable.push_back({tool.name, arguments_schema(parameters), path, tool.strict});
  }
  return callable;
}

}  // namespace

OrderedJson arguments_schema(OrderedJson parameters) {
  const auto has = [&](const char* key) { return !parameters.value(key, OrderedJson()).is_null(); };
  if (parameters.empty()) parameters["additionalProperties"] = false;
  if (!has("type") && !has("$ref")) parameters["type"] = "object";
  return parameters;
}

ReplyRules ReplyRules::from(const GenerateOptions& options) {
  const std::string& choice = options.tool_choice;
  ReplyRules rules{.tools = callable_tools(options.tools),
                   .must_call = choice != "auto" && choice != "none",
                   .parallel_calls = options.parallel_tool_calls};
  if (choice != "auto" && choice != "required") {
    std::erase_if(rules.tools, [&](const CallableTool& tool) {
      return !rules.must_call || tool.name != choice;
    });
  }
  if (rules.must_call && options.tools.empty()) {
    fail("tool_choice: it is {}, but there are no tools", quote(choice));
  }
  if (rules.must_call && rules.tools.empty()) {
    fail(R"(tool_choice: expected "auto", "none", "required" or a tool's name, but got {})",
         quote(choice));
  }
  if (!options.json_schema.empty()) {
    rules.content_schema = {parse_schema(options.json_schema, "json_schema"), "json_schema"};
  }
  return rules;
}

}  // namespace wick
