#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/openai/reply_options.h"

namespace wick::server::openai {

inline constexpr std::size_t kMaxMessages = 16384;
inline constexpr std::size_t kMaxTools = 512;
inline constexpr std::size_t kMaxTemplateVariables = 256;
/// Of the schemas that are enforced, times `n`, since each choice follows them on its own.
inline constexpr std::size_t kMaxSchemaBytes = std::size_t{4} << 20;
/// What the smallest schema counts as.
inline constexpr std::size_t kLeastSchemaBytes = 1024;

struct Tool {
  std::string name;
  /// The schema of its arguments, and where the request has it.
  OrderedJson parameters;
  std::string path;
  bool strict = false;
};

/// What `response_format` holds the content to.
struct ContentSchema {
  OrderedJson json;
  bool strict = false;
};

/// A request to /v1/chat/completions.
struct ChatRequest {
  /// Throws a 400 for anything faulty or not supported.
  ChatRequest(Body body, const RequestRules& rules);

  /// Whether the whole answer is held to JSON.
  bool is_structured() const { return must_call || content_schema; }

  ReplyOptions options;
  /// In the JSON that a Conversation is made from.
  std::string conversation;
  /// Those that `tool_choice` lets the reply call.
  std::vector<Tool> tools;
  bool must_call = false;
  bool parallel_calls = true;
  std::optional<ContentSchema> content_schema;
};

}  // namespace wick::server::openai
