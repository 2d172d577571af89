#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "chat/reasoning.h"
#include "chat/token_tables.h"

namespace wick {

/// Closes a reply's reasoning once that has had its tokens.
class ReasoningBudget final : public TokenConstraint {
 public:
  /// `inner` holds the reply to its other rules, and may be null.
  ReasoningBudget(std::shared_ptr<const TokenTables> tables, Reasoning reasoning,
                  std::int64_t max_tokens, std::unique_ptr<TokenConstraint> inner);

  void fill_mask(std::span<std::uint32_t> words) override;
  void accept(TokenId token) override;
  bool is_exhausted() const override { return inner_ && inner_->is_exhausted(); }

 private:
  bool is_closing() const { return closed_ > 0 || (splitter_.is_reasoning() && left_ <= 0); }

  std::shared_ptr<const TokenTables> tables_;
  ReasoningSplitter splitter_;
  std::int64_t left_;
  std::unique_ptr<TokenConstraint> inner_;
  std::vector<TokenId> ending_;
  /// How much of the ending has come.
  std::size_t closed_ = 0;
};

}  // namespace wick
