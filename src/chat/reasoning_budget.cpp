#include "chat/reasoning_budget.h"

#include <algorithm>
#include <utility>

#include "text/grammar/token_mask.h"

namespace wick {

ReasoningBudget::ReasoningBudget(std::shared_ptr<const TokenTables> tables, Reasoning reasoning,
                                 std::int64_t max_tokens, std::unique_ptr<TokenConstraint> inner)
    : tables_(std::move(tables)),
      splitter_(reasoning),
      left_(max_tokens),
      inner_(std::move(inner)),
      ending_(
          tables_->tokenizer().encode(reasoning.syntax->ending(), {.add_special_tokens = false})) {}

void ReasoningBudget::fill_mask(std::span<std::uint32_t> words) {
  using grammar::TokenMask;
  if (inner_) {
    inner_->fill_mask(words);
  } else {
    std::ranges::fill(words, ~std::uint32_t{0});
  }
  if (!is_closing()) return;
  const TokenId next = ending_.at(closed_);
  if (next / TokenMask::kWordBits >= std::ssize(words)) return;  // The model lacks the token.
  std::ranges::fill(words, 0);
  words[next / TokenMask::kWordBits] = TokenMask::bit_of(next);
}

void ReasoningBudget::accept(TokenId token) {
  if (is_closing()) {
    closed_ = (closed_ + 1) % ending_.size();
  } else if (splitter_.is_reasoning()) {
    --left_;
  }
  splitter_.push(tables_->bytes(token));
  if (inner_) inner_->accept(token);
}

}  // namespace wick
