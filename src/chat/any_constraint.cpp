#include "chat/any_constraint.h"

#include <algorithm>
#include <functional>

namespace wick {

void AnyConstraint::fill_mask(std::span<std::uint32_t> words) {
  scratch_.resize(words.size());
  std::ranges::fill(words, 0);
  for (const auto& alternative : alternatives_) {
    alternative->fill_mask(scratch_);
    std::ranges::transform(words, scratch_, words.begin(), std::bit_or());
  }
}

void AnyConstraint::accept(TokenId token) {
  if (alternatives_.size() > 1) {
    // Asking again spares a mask for each, which would be megabytes for a reply with many tools.
    std::erase_if(alternatives_, [&](const auto& alternative) {
      alternative->fill_mask(scratch_);
      return (scratch_.at(static_cast<std::size_t>(token) / 32) >> (token % 32) & 1U) == 0;
    });
  }
  for (const auto& alternative : alternatives_) alternative->accept(token);
}

bool AnyConstraint::is_exhausted() const {
  return std::ranges::all_of(alternatives_, &TokenConstraint::is_exhausted);
}

std::unique_ptr<TokenConstraint> start_any(const grammar::Compiler& compiler,
                                           std::span<const grammar::CompiledForm> forms,
                                           const grammar::ConstraintOptions& options) {
  std::vector<std::unique_ptr<TokenConstraint>> alternatives;
  alternatives.reserve(forms.size());
  for (const auto& form : forms) alternatives.push_back(compiler.start(form, options));
  if (alternatives.size() == 1) return std::move(alternatives.front());
  return std::make_unique<AnyConstraint>(std::move(alternatives));
}

}  // namespace wick
