#include "chat/call_constraint.h"

#include <algorithm>
#include <optional>

#include "chat/any_constraint.h"

namespace wick {

StrictCallConstraint::StrictCallConstraint(std::shared_ptr<const TokenTables> tables,
                                           const CallSyntax& syntax, ReplyParser parser,
                                           std::vector<grammar::CompiledForm> forms,
                                           std::vector<TokenId> end_tokens)
    : tables_(std::move(tables)),
      parser_(std::move(parser)),
      forms_(std::move(forms)),
      after_name_size_(syntax.after_name.size() + syntax.before_arguments.size()),
      options_{.end_tokens = std::move(end_tokens)} {}

void StrictCallConstraint::fill_mask(std::span<std::uint32_t> words) {
  if (call_) {
    call_->fill_mask(words);
  } else {
    std::ranges::fill(words, ~std::uint32_t{0});
  }
}

void StrictCallConstraint::accept(TokenId token) {
  ReplyParts ignored;
  parser_.push(tables_->bytes(token), ignored);
  if (call_) {
    call_->accept(token);
    if (call_->is_exhausted()) call_.reset();
  } else if (const std::string_view written = parser_.open_call(); !written.empty()) {
    enter_call(written);
  }
}

// The token after a name may reach into the arguments, so the masks start before it, and leave the
// choice of a longer name.
void StrictCallConstraint::enter_call(std::string_view written) {
  std::vector<grammar::CompiledForm> rests;
  bool has_name = false;
  for (const grammar::CompiledForm& form : forms_) {
    const std::optional<std::string_view> rest = rest_after(written, form.prefix);
    if (!rest) continue;
    rests.push_back({form.rules, std::string(*rest), form.suffix});
    has_name = has_name || rest->size() <= after_name_size_;
  }
  if (has_name) call_ = start_any(tables_->compiler(), rests, options_);
}

}  // namespace wick
