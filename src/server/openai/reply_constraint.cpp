#include "server/openai/reply_constraint.h"

#include <fmt/core.h>

#include "server/openai/any_constraint.h"
#include "server/openai/call_constraint.h"

namespace wick::server::openai {
namespace {

[[noreturn]] void refuse_schema(const std::string& field, const Error& cause) {
  throw ApiError(400, fmt::format("{}: {}", field, cause.what()), field, "invalid_value");
}

std::unique_ptr<TokenConstraint> constrain_call(const grammar::Compiler& compiler, const Tool& tool,
                                                const CallSyntax& syntax,
                                                const grammar::ConstraintOptions& options) {
  grammar::ReplyForm form = call_form(tool, syntax);
  try {
    return compiler.compile(form, options);
  } catch (const Error& error) {
    if (tool.strict) refuse_schema(tool.path, error);
  }
  // Without `strict`, a schema is only advice.
  form.schema = OrderedJson::object({{"type", "object"}});
  try {
    return compiler.compile(form, options);
  } catch (const Error& error) {
    refuse_schema("tools", error);
  }
}

std::unique_ptr<TokenConstraint> constrain_strict_calls(
    const std::shared_ptr<const ServedModel>& model, const ChatRequest& request,
    Reasoning reasoning, const std::shared_ptr<const CallRules>& calls) {
  const std::vector<TokenId>& end_tokens = request.options.request.end_tokens;
  std::vector<grammar::ReplyForm> forms;
  for (const Tool& tool : request.tools) {
    if (!tool.strict) continue;
    // A faulty schema is refused now, rather than in the middle of the reply.
    constrain_call(model->compiler(), tool, calls->syntax, {.end_tokens = end_tokens});
    forms.push_back(call_form(tool, calls->syntax));
  }
  if (forms.empty()) return nullptr;
  return std::make_unique<StrictCallConstraint>(model, ReplyParser(reasoning, calls),
                                                std::move(forms), end_tokens);
}

}  // namespace

std::unique_ptr<TokenConstraint> constrain_reply(const std::shared_ptr<const ServedModel>& model,
                                                 const ChatRequest& request, Reasoning reasoning,
                                                 const std::shared_ptr<const CallRules>& calls) {
  if (!request.is_structured()) return constrain_strict_calls(model, request, reasoning, calls);
  const grammar::Compiler& compiler = model->compiler();
  grammar::ConstraintOptions options{.end_tokens = request.options.request.end_tokens};
  if (reasoning != Reasoning::none) {
    options.reasoning = {.open = std::string(kThinkOpen),
                         .close = std::string(kThinkClose),
                         .is_open = reasoning == Reasoning::opened_by_prompt};
  }

  std::vector<std::unique_ptr<TokenConstraint>> alternatives;
  if (!request.must_call) {
    try {
      alternatives.push_back(compiler.compile({.schema = *request.content_schema}, options));
    } catch (const Error& error) {
      refuse_schema("response_format", error);
    }
  }
  for (const Tool& tool : request.tools) {
    alternatives.push_back(constrain_call(compiler, tool, calls->syntax, options));
  }
  if (alternatives.size() == 1) return std::move(alternatives.front());
  return std::make_unique<AnyConstraint>(std::move(alternatives));
}

}  // namespace wick::server::openai
