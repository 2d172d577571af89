#pragma once

#include <cstddef>
#include <string>

#include "chat/reply_rules.h"
#include "server/openai/reply_options.h"

namespace wick::server::openai {

inline constexpr std::size_t kMaxMessages = 16384;
inline constexpr std::size_t kMaxTemplateVariables = 256;
/// Of the schemas that are enforced, times `n`, since each choice follows them on its own.
inline constexpr std::size_t kMaxSchemaBytes = std::size_t{4} << 20;
/// What the smallest schema counts as.
inline constexpr std::size_t kLeastSchemaBytes = 1024;

/// A request to /v1/chat/completions.
struct ChatRequest : ReplyRules {
  /// Throws a 400 for anything faulty or not supported.
  ChatRequest(Body body, const RequestRules& rules);

  ReplyOptions options;
  /// In the JSON that a Conversation is made from.
  std::string conversation;
};

}  // namespace wick::server::openai
