#pragma once

#include <memory>

#include "server/openai/chat_request.h"
#include "server/openai/served_model.h"
#include "text/token_constraint.h"

namespace wick::server::openai {

/// Holds one reply to the request's `tool_choice`, strict tools and `response_format`. Null if they
/// leave it free. Throws a 400 for a schema that has to be enforced and cannot be.
std::unique_ptr<TokenConstraint> constrain_reply(const std::shared_ptr<const ServedModel>& model,
                                                 const ChatRequest& request, Reasoning reasoning,
                                                 const std::shared_ptr<const CallRules>& calls);

}  // namespace wick::server::openai
