#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/openai/field.h"

namespace wick::server::openai {

inline constexpr std::size_t kMaxStopStrings = 64;
inline constexpr std::size_t kMaxStopBytes = 1024;
inline constexpr std::size_t kMaxStopTokens = 1024;

/// What reading a request has to know of the model and the server.
struct RequestRules {
  GenerationConfig defaults;
  std::int64_t vocabulary = 0;
  /// Its prompts times its `n`.
  std::int64_t max_choices = 0;
};

struct StreamOptions {
  bool enabled = false;
  bool usage_at_end = false;
  bool usage_in_every_chunk = false;
};

/// The fields that chats and completions share.
struct ReplyOptions {
  ReplyOptions(Body& body, const RequestRules& rules);

  /// The request for the choice with this index, which has a seed of its own.
  Request request_for(std::size_t index, std::vector<TokenId> prompt) const;

  /// All but the prompt.
  Request request;
  std::vector<std::string> stop;
  std::int64_t choices_per_prompt = 1;
  bool logprobs = false;
  bool ignore_eos = false;
  bool skip_special_tokens = true;
  StreamOptions stream;
};

std::int64_t read_max_tokens(const Field& field);

}  // namespace wick::server::openai
