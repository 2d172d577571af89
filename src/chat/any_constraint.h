#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/token_constraint.h"

namespace wick {

/// Allows the replies that at least one of several constraints allows.
class AnyConstraint final : public TokenConstraint {
 public:
  explicit AnyConstraint(std::vector<std::unique_ptr<TokenConstraint>> alternatives)
      : alternatives_(std::move(alternatives)) {}

  void fill_mask(std::span<std::uint32_t> words) override;
  /// Has to follow `fill_mask`.
  void accept(TokenId token) override;
  bool is_exhausted() const override;

 private:
  /// Those that allow the reply so far.
  std::vector<std::unique_ptr<TokenConstraint>> alternatives_;
  std::vector<std::uint32_t> scratch_;
};

/// Holds a reply to any one of these forms.
std::unique_ptr<TokenConstraint> start_any(const grammar::Compiler& compiler,
                                           std::span<const grammar::CompiledForm> forms,
                                           const grammar::ConstraintOptions& options);

}  // namespace wick
