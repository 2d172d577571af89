#pragma once

#include "server/generation/chat_request.h"

namespace wick::server::openai {

/// Reads a request to /v1/chat/completions. Throws a 400 for anything faulty or not supported.
ChatRequest read_chat(Body body, const RequestRules& rules);

}  // namespace wick::server::openai
