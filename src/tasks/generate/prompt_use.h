#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/request.h"

namespace wick {

/// What a model does with a user's prompt. A decoder continues it. An encoder-decoder reads it as
/// its source, and its reply has the whole context, after a token that starts the decoder.
struct PromptUse {
  bool is_source() const { return source && source->kind == Media::Kind::text; }
  /// The most tokens in a prompt.
  std::int64_t longest() const { return is_source() ? source->length : context - 1; }
  /// Throws unless the prompt has from one token to that many, all in the vocabulary.
  void check(std::span<const TokenId> prompt) const;
  /// The tokens that a reply to the prompt follows.
  std::span<const TokenId> before_reply(std::span<const TokenId> prompt) const {
    return is_source() ? std::span(&decoder_start, 1) : prompt;
  }
  /// From a request that holds a user's prompt to the one that the engine takes.
  Request for_engine(Request request) const;

  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::optional<Model::Source> source;
  TokenId decoder_start = 0;
};

}  // namespace wick
