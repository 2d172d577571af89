#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/request.h"
#include "text/tokenizer/inspection.h"

// The two forms of `logprobs`. A model without a tokenizer has an empty table of tokens.
namespace wick::server::openai {

class ChatLogprobs {
 public:
  explicit ChatLogprobs(std::span<const TokenBytes> tokens) : tokens_(tokens) {}

  void add(const Event& event);
  /// The JSON of what was added since the last call.
  std::string take();

 private:
  std::span<const TokenBytes> tokens_;
  std::string entries_;
};

class CompletionLogprobs {
 public:
  explicit CompletionLogprobs(std::span<const TokenBytes> tokens) : tokens_(tokens) {}

  /// Comes first. Nothing predicts a prompt's first token, so its entries are null.
  void add_prompt(TokenId first, std::span<const ScoredToken> others, std::string_view text);
  /// `text` is what has come out with the token.
  void add(const Event& event, std::string_view text);
  /// The JSON of what was added since the last call.
  std::string take();

 private:
  void add_scores(const TokenLogprob& own, std::span<const TokenLogprob> likeliest);

  std::span<const TokenBytes> tokens_;
  std::string names_, logprobs_, alternatives_, offsets_;
  std::size_t characters_ = 0;
  /// A reply that continues no text, as T5's, leaves out its first token's space.
  bool may_drop_space_ = false;
};

}  // namespace wick::server::openai
