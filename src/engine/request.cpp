#include "engine/request.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "engine/footprint.h"
#include "ops/arguments.h"

namespace wick {
namespace {

void check_token(std::string_view what, TokenId token, std::int64_t vocabulary) {
  if (token < 0 || token >= vocabulary) {
    fail("generate: {} {} is out of range; this model's vocabulary has ids from 0 to {}", what,
         token, vocabulary - 1);
  }
}

void check_source(const Media& source, const Model::Source& wanted, std::int64_t vocabulary) {
  const bool is_text = wanted.kind == Media::Kind::text;
  if (source.kind != wanted.kind) {
    fail("generate: this model's source must be {}", is_text ? "a text" : "audio");
  }
  const Argument data("generate", "the source", source.data);
  if (!is_text) {
    data.dtype(DType::f32).shape({wanted.length}, "[samples]");
    return;
  }
  data.dtype(DType::i32).shape({kAnySize}, "[tokens]");
  const std::int64_t tokens = source.data.numel();
  if (tokens == 0) fail("generate: the source is empty; give at least one token");
  if (tokens > wanted.length) {
    fail("generate: the source has {} tokens, but this model takes at most {}; shorten it", tokens,
         wanted.length);
  }
  for (const TokenId token : source.data.to_vector<TokenId>()) {
    check_token("the source's token id", token, vocabulary);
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
  std::ranges::sort(request.message_ends);
  for (const std::int64_t end : request.message_ends) {
    if (end < 0 || end > std::ssize(request.prompt)) {
      fail("generate: a message ends at {}, outside the prompt of {} tokens", end,
           request.prompt.size());
    }
  }
  return request;
}

void check_source_and_adapter(const Request& request, const Footprint& model) {
  if (request.source && !model.source) fail("generate: this model takes no source");
  if (model.source) {
    if (!request.source) fail("generate: this model is an encoder-decoder, and needs a source");
    if (request.adapter) fail("generate: an encoder-decoder model takes no adapter in a request");
    check_source(*request.source, *model.source, model.vocabulary);
  }
  if (request.adapter && (*request.adapter < 0 || *request.adapter >= model.adapters)) {
    fail("generate: there is no adapter {}, as the model has {}", *request.adapter, model.adapters);
  }
}

}  // namespace wick
