#include "chat/reply_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "chat/any_constraint.h"
#include "chat/call_constraint.h"

namespace wick {
namespace {

std::shared_ptr<const CallRules> call_rules(const ReplyRules& rules, const CallSyntax* syntax) {
  if (rules.tools.empty()) return nullptr;
  if (syntax == nullptr && !rules.must_call) {
    throw ChatError(
        "tools is not supported for this model, whose chat template asks for neither Hermes nor "
        "Llama 3 calls, unless tool_choice is \"required\" or names one",
        "tools", /*unsupported=*/true);
  }
  // Any model can be held to bare JSON.
  CallRules calls{.syntax = syntax != nullptr ? *syntax : kLlamaCalls,
                  .single = !rules.parallel_calls};
  for (const CallableTool& tool : rules.tools) calls.names.insert(tool.name);
  return std::make_shared<const CallRules>(std::move(calls));
}

}  // namespace

ReplyPlan::ReplyPlan(const ReplyRules& rules, const ChatPrompt& prompt,
                     std::shared_ptr<const TokenTables> tables)
    : tables_(std::move(tables)),
      reasoning_(prompt.reasoning),
      calls_(call_rules(rules, prompt.calls)),
      is_structured_(rules.is_structured()) {
  if (prompt.end_of_turn) end_tokens_.push_back(*prompt.end_of_turn);
  if (reasoning_ != Reasoning::none) {
    add_marker(kThinkOpen);
    add_marker(kThinkClose);
  }
  if (calls_) {
    const CallSyntax& syntax = calls_->syntax;
    for (const std::string_view part :
         {syntax.open, syntax.before_name, syntax.after_name, syntax.close}) {
      add_marker(part);
    }
    const auto end = tables_->tokenizer().token_to_id(syntax.end_token);
    if (end && !syntax.end_token.empty()) end_tokens_.push_back(*end);
  }

  if (rules.content_schema && !rules.must_call) {
    const auto& [schema, path, strict] = *rules.content_schema;
    add_form(
        {.schema = schema, .rigor = strict ? grammar::Rigor::kStrict : grammar::Rigor::kLenient},
        path);
  }
  for (const CallableTool& tool : rules.tools) {
    if (tool.strict || is_structured_) add_call(tool);
  }
}

void ReplyPlan::add_marker(std::string_view marker) {
  const Tokenizer& tokenizer = tables_->tokenizer();
  const std::optional<TokenId> id = tokenizer.token_to_id(marker);
  if (id && tokenizer.decode({&*id, 1}, {.skip_special_tokens = true}).empty()) {
    marker_tokens_.push_back(*id);
  }
}

bool ReplyPlan::add_form(const grammar::ReplyForm& form, const std::string& path) {
  if (steps_ > kMaxRequestCompileSteps) {
    throw ChatError(fmt::format("the schemas of the tools together take more than the limit of {} "
                                "steps to compile; use fewer tools, or simpler patterns",
                                kMaxRequestCompileSteps),
                    "tools");
  }
  grammar::Budget budget;
  bool is_added = true;
  try {
    forms_.push_back(tables_->compiler().prepare(form, budget));
  } catch (const Error& error) {
    if (form.rigor != grammar::Rigor::kAdvisory) {
      throw ChatError(fmt::format("{}: {}", path, error.what()), path);
    }
    is_added = false;
  }
  steps_ += budget.spent();
  return is_added;
}

void ReplyPlan::add_call(const CallableTool& tool) {
  grammar::ReplyForm form = calls_->syntax.form(tool.name, tool.parameters);
  form.rigor = tool.strict ? grammar::Rigor::kStrict : grammar::Rigor::kAdvisory;
  if (add_form(form, tool.path)) return;
  // No one keyword is to blame: the schema is too large as a whole, or no value satisfies it.
  form.schema = OrderedJson::object({{"type", "object"}});
  form.rigor = grammar::Rigor::kStrict;
  add_form(form, "tools");
}

std::vector<std::int64_t> ReplyPlan::message_ends(std::span<const TokenId> prompt,
                                                  std::span<const TokenId> model_end_tokens) const {
  std::vector<TokenId> markers(model_end_tokens.begin(), model_end_tokens.end());
  markers.insert(markers.end(), end_tokens_.begin(), end_tokens_.end());
  std::ranges::sort(markers);
  std::vector<std::int64_t> ends;
  // Some models start a text with their end token.
  for (std::int64_t i = 1; i < std::ssize(prompt); ++i) {
    if (!std::ranges::binary_search(markers, prompt[i])) continue;
    if (ends.size() == 2) ends.pop_back();
    ends.push_back(i + 1);
  }
  return ends;
}

std::unique_ptr<TokenConstraint> ReplyPlan::constraint(std::vector<TokenId> end_tokens) const {
  if (forms_.empty()) return nullptr;
  if (!is_structured_) {
    return std::make_unique<StrictCallConstraint>(
        tables_, calls_->syntax, ReplyParser(reasoning_, calls_), forms_, std::move(end_tokens));
  }
  grammar::ConstraintOptions options{.end_tokens = std::move(end_tokens)};
  if (reasoning_ != Reasoning::none) {
    options.reasoning = {.open = std::string(kThinkOpen),
                         .close = std::string(kThinkClose),
                         .is_open = reasoning_ == Reasoning::opened_by_prompt};
  }
  std::vector<std::unique_ptr<TokenConstraint>> alternatives;
  alternatives.reserve(forms_.size());
  for (const grammar::CompiledForm& form : forms_) {
    alternatives.push_back(tables_->compiler().start(form, options));
  }
  if (alternatives.size() == 1) return std::move(alternatives.front());
  return std::make_unique<AnyConstraint>(std::move(alternatives));
}

ReplyReader ReplyPlan::reader() const {
  ReplyParser parser(reasoning_, calls_);
  // Clients parse streamed JSON as it grows, and some fail while it is only white space.
  if (is_structured_) parser.skip_space();
  return ReplyReader(std::move(parser));
}

}  // namespace wick
