#include "server/openai/call_constraint.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace wick::server::openai {
namespace {

/// What is left of `expected` after `written`, whatever their spacing. Nothing if they differ.
std::optional<std::string_view> rest_after(std::string_view written, std::string_view expected) {
  for (const char c : written) {
    if (is_space(c)) continue;
    const std::size_t next = expected.find_first_not_of(kSpaces);
    if (next == std::string_view::npos || expected[next] != c) return std::nullopt;
    expected.remove_prefix(next + 1);
  }
  return expected;
}

}  // namespace

grammar::ReplyForm call_form(const Tool& tool, const CallSyntax& syntax) {
  grammar::ReplyForm form{.schema = tool.parameters,
                          .prefix = fmt::format(R"({{"name": {}, "{}": )", Json(tool.name).dump(),
                                                syntax.arguments_key),
                          .suffix = "}"};
  if (!syntax.close.empty()) {
    form.prefix = fmt::format("{}\n{}", syntax.open, form.prefix);
    form.suffix = fmt::format("{}\n{}", form.suffix, syntax.close);
  }
  return form;
}

StrictCallConstraint::StrictCallConstraint(std::shared_ptr<const ServedModel> model,
                                           ReplyParser parser,
                                           std::vector<grammar::CompiledForm> forms,
                                           std::vector<TokenId> end_tokens)
    : model_(std::move(model)),
      tokens_(model_->tokens()),
      parser_(std::move(parser)),
      forms_(std::move(forms)),
      options_{.end_tokens = std::move(end_tokens)} {}

void StrictCallConstraint::fill_mask(std::span<std::uint32_t> words) {
  if (call_) {
    call_->fill_mask(words);
  } else {
    std::ranges::fill(words, ~std::uint32_t{0});
  }
}

void StrictCallConstraint::accept(TokenId token) {
  if (const auto index = static_cast<std::size_t>(token); index < tokens_.size()) {
    ReplyParts ignored;
    parser_.push(tokens_[index].bytes, ignored);
  }
  if (call_) {
    call_->accept(token);
    if (call_->is_exhausted()) call_.reset();
  } else if (const std::string_view written = parser_.open_call(); !written.empty()) {
    enter_call(written);
  }
}

void StrictCallConstraint::enter_call(std::string_view written) {
  for (const grammar::CompiledForm& form : forms_) {
    const std::string_view head = std::string_view(form.prefix).substr(form.prefix.find('{'));
    const std::size_t after_name = head.size() - head.rfind(',');
    const std::optional<std::string_view> rest = rest_after(written, head);
    if (!rest || rest->size() > after_name) continue;
    call_ = model_->compiler().start({form.rules, std::string(*rest), form.suffix}, options_);
    return;
  }
}

}  // namespace wick::server::openai
