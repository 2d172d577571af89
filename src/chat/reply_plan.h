#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "chat/chat_template.h"
#include "chat/reply_parser.h"
#include "chat/reply_rules.h"
#include "chat/token_tables.h"
#include "text/token_constraint.h"

namespace wick {

/// For all of a request's schemas together. A short pattern can take as many as a whole schema may.
inline constexpr std::int64_t kMaxRequestCompileSteps = 4 * grammar::kMaxCompileSteps;

/// How the replies to a prompt are held to a request's rules, ended and read.
class ReplyPlan {
 public:
  /// Compiles each schema once. Throws a ChatError for what has to be enforced and cannot be.
  /// A plain prompt without a schema needs no `tables`.
  ReplyPlan(const ReplyRules& rules, const ChatPrompt& prompt,
            std::shared_ptr<const TokenTables> tables);

  Reasoning reasoning() const { return reasoning_; }
  /// Those that end a turn, besides the model's own.
  const std::vector<TokenId>& end_tokens() const { return end_tokens_; }
  /// The special tokens that a reader has to see, and that decoding would skip.
  const std::vector<TokenId>& marker_tokens() const { return marker_tokens_; }
  /// Where later prompts are likely to part from this one: after its first message, which many
  /// chats share, and after its last, since a template may rewrite how the reply began.
  std::vector<std::int64_t> message_ends(std::span<const TokenId> prompt,
                                         std::span<const TokenId> model_end_tokens) const;

  // Each reply has its own of these.

  /// Null if the reply is free.
  std::unique_ptr<TokenConstraint> constraint(std::vector<TokenId> end_tokens) const;
  ReplyReader reader() const;

 private:
  void add_markers(const std::vector<std::string_view>& markers);
  /// Throws an error that names `path`, unless the form is only advisory, for which it returns
  /// false.
  bool add_form(const grammar::ReplyForm& form, const std::string& path);
  void add_call(const CallableTool& tool);
  std::unique_ptr<TokenConstraint> form_constraint(std::vector<TokenId> end_tokens) const;

  std::shared_ptr<const TokenTables> tables_;
  Reasoning reasoning_;
  std::optional<std::int64_t> reasoning_budget_;
  /// Null if the reply may call nothing.
  std::shared_ptr<const CallRules> calls_;
  std::vector<TokenId> end_tokens_, marker_tokens_;
  /// If so, the whole answer takes one of the forms. Otherwise they are those of strict calls.
  bool is_structured_;
  std::vector<grammar::CompiledForm> forms_;
  std::int64_t steps_ = 0;
};

}  // namespace wick
