#include "engine/request.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"

namespace wick {
namespace {

void check_token(std::string_view what, TokenId token, std::int64_t vocabulary) {
  if (token < 0 || token >= vocabulary) {
    fail("generate: {} {} is out of range; this model's vocabulary has ids from 0 to {}", what,
         token, vocabulary - 1);
  }
}

}  // namespace

Sampling overridden(Sampling sampling, const GenerateOptions& options) {
  sampling.temperature = options.temperature.value_or(sampling.temperature);
  sampling.top_k = options.top_k.value_or(sampling.top_k);
  sampling.top_p = options.top_p.value_or(sampling.top_p);
  sampling.min_p = options.min_p.value_or(sampling.min_p);
  sampling.repeat_penalty = options.repeat_penalty.value_or(sampling.repeat_penalty);
  return sampling;
}

void check_prompt(std::span<const TokenId> prompt, std::int64_t vocabulary, std::int64_t context) {
  if (prompt.empty()) fail("generate: the prompt is empty; give at least one token");
  for (const TokenId token : prompt) check_token("token id", token, vocabulary);
  if (std::ssize(prompt) >= context) {
    fail(
        "generate: a prompt of {} tokens leaves no room for a reply in the context of {}; "
        "shorten it, or set a larger context",
        prompt.size(), context);
  }
}

Request checked(Request request, std::int64_t vocabulary, std::int64_t context) {
  check_prompt(request.prompt, vocabulary, context);
  const std::int64_t room = context - std::ssize(request.prompt);
  request.max_tokens = std::min(request.max_tokens.value_or(room), room);
  if (*request.max_tokens < 1) {
    fail("generate: max_tokens must be at least 1, but is {}", *request.max_tokens);
  }
  request.sampling.check();
  for (const auto& [token, bias] : request.logit_bias) {
    check_token("logit_bias's token id", token, vocabulary);
    if (std::isnan(bias) || std::abs(bias) > Request::kMaxBias) {
      fail("generate: a logit_bias must be from -{0} to {0}, but is {1}", Request::kMaxBias, bias);
    }
  }
  if (request.top_logprobs < 0 || request.top_logprobs > Request::kMaxTopLogprobs) {
    fail("generate: top_logprobs must be from 0 to {}, but is {}", Request::kMaxTopLogprobs,
         request.top_logprobs);
  }
  return request;
}

}  // namespace wick
