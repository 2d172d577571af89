#include "chat/reply_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "chat/any_constraint.h"
#include "chat/call_constraint.h"
#include "chat/call_syntaxes.h"
#include "chat/reasoning_budget.h"

namespace wick {
namespace {

std::shared_ptr<const CallRules> call_rules(const ReplyRules& rules, const CallSyntax* syntax) {
  if (rules.tools.empty()) return nullptr;
  if (syntax == nullptr && !rules.must_call) {
    throw ChatError(
        "tools is not supported for this model, whose chat template has no known syntax for "
        "calls, unless tool_choice forces one",
        "tools", /*unsupported=*/true);
  }
  // Any model can be held to bare JSON.
  CallRules calls{.syntax = syntax != nullptr ? *syntax : kLlamaCalls,
                  .single = !rules.parallel_calls,
                  .barred = rules.barred_tools};
  for (const CallableTool& tool : rules.tools) calls.tools.emplace(tool.name, tool.parameters);
  return std::make_shared<const CallRules>(std::move(calls));
}

}  // namespace

ReplyPlan::ReplyPlan(const ReplyRules& rules, const ChatPrompt& prompt,
                     std::shared_ptr<const TokenTables> tables)
    : tables_(std::move(tables)),
      reasoning_(prompt.reasoning),
      reasoning_budget_(rules.reasoning_budget),
      calls_(call_rules(rules, prompt.calls)),
      is_structured_(rules.is_structured()) {
  if (prompt.end_of_turn) end_tokens_.push_back(*prompt.end_of_turn);
  if (reasoning_.syntax != nullptr) add_markers(reasoning_.syntax->markers());
  if (calls_) {
    const CallSyntax& syntax = calls_->syntax;
    add_markers(syntax.markers());
    const auto end = tables_->tokenizer().token_to_id(syntax.end_token);
    if (end && !syntax.end_token.empty()) end_tokens_.push_back(*end);
  }

  if (rules.content_schema && !rules.must_call) {
    const auto& [schema, path, strict] = *rules.content_schema;
    add_form({.schema = schema,
              .prefix =
                  std::string(reasoning_.syntax != nullptr ? reasoning_.syntax->answer_header : ""),
              .rigor = strict ? grammar::Rigor::kStrict : grammar::Rigor::kLenient},
             path);
  }
  for (const CallableTool& tool : rules.tools) {
    const auto is_strict_start = [&](const CallableTool& other) {
      return other.strict && tool.name.starts_with(other.name);
    };
    if (is_structured_ || std::ranges::any_of(rules.tools, is_strict_start)) add_call(tool);
  }
}

void ReplyPlan::add_markers(const std::vector<std::string_view>& markers) {
  const Tokenizer& tokenizer = tables_->tokenizer();
  for (const std::string_view marker : markers) {
    const std::optional<TokenId> id = tokenizer.token_to_id(marker);
    if (id && tokenizer.decode({&*id, 1}, {.skip_special_tokens = true}).empty()) {
      marker_tokens_.push_back(*id);
    }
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
  const CallSyntax& syntax = calls_->syntax;
  grammar::ReplyForm form = is_structured_ ? syntax.form(tool.name, tool.parameters)
                                           : syntax.inner_form(tool.name, tool.parameters);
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
  std::unique_ptr<TokenConstraint> forms = form_constraint(std::move(end_tokens));
  if (!reasoning_budget_ || reasoning_.syntax == nullptr) return forms;
  return std::make_unique<ReasoningBudget>(tables_, reasoning_, *reasoning_budget_,
                                           std::move(forms));
}

std::unique_ptr<TokenConstraint> ReplyPlan::form_constraint(std::vector<TokenId> end_tokens) const {
  if (forms_.empty()) return nullptr;
  if (!is_structured_) {
    return std::make_unique<StrictCallConstraint>(
        tables_, calls_->syntax, ReplyParser(reasoning_, calls_), forms_, std::move(end_tokens));
  }
  grammar::ConstraintOptions options{.end_tokens = std::move(end_tokens)};
  if (reasoning_.syntax != nullptr) {
    options.reasoning = {.open = std::string(reasoning_.syntax->open),
                         .close = reasoning_.syntax->ending(),
                         .is_open = reasoning_.is_open};
  }
  return start_any(tables_->compiler(), forms_, options);
}

ReplyReader ReplyPlan::reader() const {
  ReplyParser parser(reasoning_, calls_);
  // Clients parse streamed JSON as it grows, and some fail while it is only white space.
  if (is_structured_) parser.skip_space();
  return ReplyReader(std::move(parser));
}

}  // namespace wick
