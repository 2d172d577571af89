#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/generation_config.h"
#include "text/token_constraint.h"
#include "wick/generator.h"
#include "wick/model.h"

namespace wick {

enum class RequestId : std::uint64_t {};

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
};

/// A token of a prompt, as the model would have drawn it there.
struct ScoredToken {
  TokenLogprob own;
  std::vector<TokenLogprob> top_logprobs;
};

struct Request {
  static constexpr int kMaxTopLogprobs = 20;
  static constexpr float kMaxBias = 100;

  std::vector<TokenId> prompt;
  /// Unless given, and in any case, the reply ends when the context is full.
  std::optional<std::int64_t> max_tokens;
  Sampling sampling;
  std::uint64_t seed = 0;
  /// Any of these ends the reply, as its last token.
  std::vector<TokenId> end_tokens;
  /// Added to those tokens' logits.
  std::map<TokenId, float> logit_bias;
  /// How many of the likeliest tokens each event lists.
  int top_logprobs = 0;
  /// If set, only the tokens that it allows are drawn. It serves this request alone.
  std::shared_ptr<TokenConstraint> constraint;
  /// The model's own, if it has any.
  std::shared_ptr<const TokenRules> rules;
  /// Requests share cached prefixes only with those of the same scope, and without one, with none.
  std::optional<std::string> cache_scope = "";
  /// For a model that takes one. In one scope, equal sources are encoded once. That work is kept
  /// for as long as the caller holds this tensor, unless the room is needed.
  std::optional<Media> source;
  /// Which of the model's adapters applies.
  std::optional<int> adapter;
  /// Numbers of the prompt's tokens that later prompts may well start with. A model with recurrent
  /// state ends a step at each, and keeps a snapshot. Unless given, they lie after the first and
  /// the last of the end tokens in the prompt.
  std::vector<std::int64_t> message_ends;
  /// Whether the engine's LogitsProcessor reads this request's tokens.
  bool processor_looks_back = false;
  /// Whether its first event has `logits`.
  bool wants_logits = false;
  /// Whether its first event has `prompt_scores`. All of the prompt is read then, cached or not.
  bool scores_prompt = false;

  /// The most tokens that the model is given: the last one drawn never is.
  std::int64_t longest_input() const { return std::ssize(prompt) + *max_tokens - 1; }
  /// Whether a draw can be set up only once the token before it is known.
  bool looks_back() const {
    return constraint || processor_looks_back || (rules && rules->looks_back());
  }
};

/// `sampling`, with the settings that the options give.
Sampling overridden(Sampling sampling, const GenerateOptions& options);

/// Throws unless the prompt has tokens, all in the vocabulary, and leaves room for a reply.
void check_prompt(std::span<const TokenId> prompt, std::int64_t vocabulary, std::int64_t context);
/// Throws if the request is faulty or could never fit. Otherwise sets its max_tokens.
Request checked(Request request, std::int64_t vocabulary, std::int64_t context);
/// Throws unless the model takes the request's source, or the lack of one, and has its adapter.
void check_source_and_adapter(const Request& request, const struct Footprint& model);

/// One new token of a request.
struct Event {
  RequestId request{};
  TokenId token = 0;
  float logprob = 0;
  /// How much of the prompt was found in the cache.
  std::int64_t cached_tokens = 0;
  /// Set on the last token.
  std::optional<FinishReason> finish;
  /// If set, there is no token, and the request has ended.
  std::string error;
  /// The likeliest first. Like `logprob`, they are the model's own, before any sampling setting.
  std::vector<TokenLogprob> top_logprobs;
  /// Whether the token is one of the request's end tokens, and so no part of the text.
  bool is_end_token = false;
  /// The model's own, before any LogitsProcessor.
  std::vector<float> logits;
  /// From the prompt's second token on.
  std::vector<ScoredToken> prompt_scores;
  /// On a request's first token of a step, how many drafts the step had for it.
  std::int64_t drafted = 0;
  /// Whether the token is one of those.
  bool was_drafted = false;
};

/// Takes each event as it is made, and returns whether its request goes on. One that ends, as at a
/// stop string, accepts no more drafts, so the cache holds just the reply that its client has seen.
using EventListener = std::function<bool(Event)>;

}  // namespace wick
