#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/openai/reply_options.h"

namespace wick::server::openai {

inline constexpr std::size_t kMaxMessages = 16384;
inline constexpr std::size_t kMaxTools = 512;
inline constexpr std::size_t kMaxTemplateVariables = 256;

struct Tool {
  std::string name;
  /// The schema of its arguments, and where the request has it.
  OrderedJson parameters;
  std::string path;
  bool strict = false;
};

/// A request to /v1/chat/completions.
struct ChatRequest {
  /// Throws a 400 for anything faulty or not supported.
  ChatRequest(Body body, const RequestRules& rules);

  ReplyOptions options;
  /// For ChatTemplate::render_request.
  std::string conversation;
  /// Those that `tool_choice` lets the reply call.
  std::vector<Tool> tools;
  bool must_call = false;
  bool parallel_calls = true;
  /// What `response_format` holds the content to.
  std::optional<OrderedJson> content_schema;
};

}  // namespace wick::server::openai
