#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/generation/field.h"
#include "server/generation/model_names.h"
#include "server/http/exchange.h"

namespace wick::server {

inline constexpr std::size_t kMaxStopStrings = 64;
inline constexpr std::size_t kMaxStopBytes = 1024;
inline constexpr std::size_t kMaxStopTokens = 1024;
inline constexpr std::size_t kMaxCacheNameBytes = 4096;

/// What reading a request has to know of the model and the server.
struct RequestRules {
  GenerationConfig defaults;
  /// The server's own defaults, which replace the model's.
  GenerateOptions flags;
  std::int64_t vocabulary = 0;
  /// Its prompts times its `n`.
  std::int64_t max_choices = 0;
  ModelNames models{};
};

struct StreamOptions {
  bool enabled = false;
  bool usage_at_end = false;
  bool usage_in_every_chunk = false;
};

/// The fields that all routes that generate share.
struct ReplyOptions {
  /// `usual_max_tokens` holds for a request that says nothing of its length. With
  /// `may_be_empty`, it can ask for no tokens.
  ReplyOptions(Body& body, const RequestRules& rules,
               std::optional<std::int64_t> usual_max_tokens = {}, bool may_be_empty = false);

  /// A string or a list of them replaces `stop`.
  void read_stop(const Field& field);
  /// Keeps its prompts from those that have another value there.
  void read_cache_name(const Field& field);
  /// Keeps its prompts from those with other credentials, even if only a proxy checks them.
  void set_sender(const HttpRequest& http);

  /// All but the prompt.
  Request request;
  std::vector<std::string> stop;
  std::int64_t choices_per_prompt = 1;
  bool logprobs = false;
  bool ignore_eos = false;
  bool skip_special_tokens = true;
  StreamOptions stream;
};

}  // namespace wick::server
