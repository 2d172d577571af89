#pragma once

#include "server/generation/chat_request.h"

namespace wick::server::anthropic {

/// A request to /v1/messages, or to count its tokens.
struct MessageRequest : ChatRequest {
  /// Throws a 400 for anything faulty or not supported.
  MessageRequest(Body body, const RequestRules& rules);

  /// If not, a client may well take the first block for the answer.
  bool asks_for_thinking = false;
};

}  // namespace wick::server::anthropic
