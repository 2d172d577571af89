#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "server/generation/reply_options.h"

namespace wick::server::openai {

/// A request to /v1/completions.
struct CompletionRequest {
  static constexpr std::int64_t kDefaultMaxTokens = 16;
  using Prompt = std::variant<std::string, std::vector<TokenId>>;

  /// Throws a 400 for anything faulty or not supported.
  CompletionRequest(Body body, const RequestRules& rules);

  ReplyOptions options;
  std::vector<Prompt> prompts;
  bool echo = false;
  bool add_special_tokens = true;
};

}  // namespace wick::server::openai
