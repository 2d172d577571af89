#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reply_parser.h"
#include "chat/token_tables.h"

namespace wick {

/// Leaves a reply free but for its calls of strict tools: once a call has given such a name, the
/// rest of it is held to that tool's form.
class StrictCallConstraint final : public TokenConstraint {
 public:
  /// Each form is a CallSyntax::inner_form. A name that starts with another's needs one too.
  StrictCallConstraint(std::shared_ptr<const TokenTables> tables, const CallSyntax& syntax,
                       ReplyParser parser, std::vector<grammar::CompiledForm> forms,
                       std::vector<TokenId> end_tokens);

  void fill_mask(std::span<std::uint32_t> words) override;
  void accept(TokenId token) override;
  bool is_exhausted() const override { return false; }

 private:
  void enter_call(std::string_view written);

  std::shared_ptr<const TokenTables> tables_;
  ReplyParser parser_;
  std::vector<grammar::CompiledForm> forms_;
  /// How long the part of a form's prefix is that follows the name.
  std::size_t after_name_size_;
  grammar::ConstraintOptions options_;
  std::unique_ptr<TokenConstraint> call_;
};

}  // namespace wick
