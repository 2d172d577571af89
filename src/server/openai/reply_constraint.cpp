#include "server/openai/reply_constraint.h"

#include <fmt/core.h>

#include "server/openai/any_constraint.h"
#include "server/openai/call_constraint.h"

namespace wick::server::openai {

ReplyConstraints::ReplyConstraints(std::shared_ptr<const ServedModel> model,
                                   const ChatRequest& request, Reasoning reasoning,
                                   std::shared_ptr<const CallRules> calls)
    : model_(std::move(model)),
      reasoning_(reasoning),
      calls_(std::move(calls)),
      options_{.end_tokens = request.options.request.end_tokens},
      is_structured_(request.is_structured()) {
  if (reasoning != Reasoning::none) {
    options_.reasoning = {.open = std::string(kThinkOpen),
                          .close = std::string(kThinkClose),
                          .is_open = reasoning == Reasoning::opened_by_prompt};
  }
  if (request.content_schema && !request.must_call) {
    const auto& [schema, strict] = *request.content_schema;
    add_form(
        {.schema = schema, .rigor = strict ? grammar::Rigor::kStrict : grammar::Rigor::kLenient},
        "response_format");
  }
  for (const Tool& tool : request.tools) {
    if (tool.strict || is_structured_) add_call(tool);
  }
}

bool ReplyConstraints::add_form(const grammar::ReplyForm& form, const std::string& field) {
  if (steps_ > kMaxRequestCompileSteps) {
    throw ApiError(400,
                   fmt::format("the schemas of the tools together take more than the limit of {} "
                               "steps to compile; use fewer tools, or simpler patterns",
                               kMaxRequestCompileSteps),
                   "tools", "invalid_value");
  }
  grammar::Budget budget;
  bool is_added = true;
  try {
    forms_.push_back(model_->compiler().prepare(form, budget));
  } catch (const Error& error) {
    if (form.rigor != grammar::Rigor::kAdvisory) {
      throw ApiError(400, fmt::format("{}: {}", field, error.what()), field, "invalid_value");
    }
    is_added = false;
  }
  steps_ += budget.spent();
  return is_added;
}

void ReplyConstraints::add_call(const Tool& tool) {
  grammar::ReplyForm form = call_form(tool, calls_->syntax);
  form.rigor = tool.strict ? grammar::Rigor::kStrict : grammar::Rigor::kAdvisory;
  if (add_form(form, tool.path)) return;
  // No one keyword is to blame: the schema is too large as a whole, or no value satisfies it.
  form.schema = OrderedJson::object({{"type", "object"}});
  form.rigor = grammar::Rigor::kStrict;
  add_form(form, "tools");
}

std::unique_ptr<TokenConstraint> ReplyConstraints::make() const {
  if (forms_.empty()) return nullptr;
  if (!is_structured_) {
    return std::make_unique<StrictCallConstraint>(model_, ReplyParser(reasoning_, calls_), forms_,
                                                  options_.end_tokens);
  }
  std::vector<std::unique_ptr<TokenConstraint>> alternatives;
  alternatives.reserve(forms_.size());
  for (const grammar::CompiledForm& form : forms_) {
    alternatives.push_back(model_->compiler().start(form, options_));
  }
  if (alternatives.size() == 1) return std::move(alternatives.front());
  return std::make_unique<AnyConstraint>(std::move(alternatives));
}

}  // namespace wick::server::openai
