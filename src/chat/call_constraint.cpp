#include "chat/call_constraint.h"

#include <algorithm>
#include <optional>

namespace wick {

StrictCallConstraint::StrictCallConstraint(std::shared_ptr<const TokenTables> tables,
                                           const CallSyntax& syntax, ReplyParser parser,
                                           std::vector<grammar::CompiledForm> forms,
                                           std::vector<TokenId> end_tokens)
    : tables_(std::move(tables)),
      syntax_(syntax),
      tokens_(tables_->tokens()),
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
  const std::size_t marker = syntax_.is_bare() ? 0 : syntax_.open.size();
  for (const grammar::CompiledForm& form : forms_) {
    const auto rest = rest_after(written, std::string_view(form.prefix).substr(marker));
    // One name may start another, so something has to follow it.
    if (!rest || rest->size() >= syntax_.after_name.size()) continue;
    call_ = tables_->compiler().start({form.rules, std::string(*rest), form.suffix}, options_);
    return;
  }
}

}  // namespace wick
