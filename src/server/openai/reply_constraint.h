#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/openai/chat_request.h"
#include "server/openai/served_model.h"
#include "text/token_constraint.h"

namespace wick::server::openai {

/// For all of a request's schemas together. A short pattern can take as many as a whole schema may.
inline constexpr std::int64_t kMaxRequestCompileSteps = 4 * grammar::kMaxCompileSteps;

/// What a request's `tool_choice`, strict tools and `response_format` hold its replies to.
class ReplyConstraints {
 public:
  /// Compiles each schema once. Throws a 400 for one that has to be enforced and cannot be.
  ReplyConstraints(std::shared_ptr<const ServedModel> model, const ChatRequest& request,
                   Reasoning reasoning, std::shared_ptr<const CallRules> calls);

  /// For one reply. Null if it is free.
  std::unique_ptr<TokenConstraint> make() const;

 private:
  /// Throws a 400 that names `field`, unless the form is only advisory, for which it returns false.
  bool add_form(const grammar::ReplyForm& form, const std::string& field);
  void add_call(const Tool& tool);

  std::shared_ptr<const ServedModel> model_;
  Reasoning reasoning_;
  std::shared_ptr<const CallRules> calls_;
  grammar::ConstraintOptions options_;
  /// If so, the whole answer takes one of the forms. Otherwise they are those of strict calls.
  bool is_structured_;
  std::vector<grammar::CompiledForm> forms_;
  std::int64_t steps_ = 0;
};

}  // namespace wick::server::openai
