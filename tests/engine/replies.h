#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "support/tiny_model.h"

namespace wick::test {

struct Output {
  std::vector<TokenId> tokens;
  std::vector<float> logprobs;
  std::int64_t cached_tokens = 0;
  std::string error;
  std::vector<Event> events;
};

/// Submits the requests together, and runs them to their ends.
inline std::vector<Output> run(Engine& engine, const std::vector<Request>& requests) {
  std::map<RequestId, std::size_t> index;
  for (std::size_t i = 0; i < requests.size(); ++i) index[engine.submit(requests[i])] = i;
  std::vector<Output> outputs(requests.size());
  while (!engine.idle()) {
    for (const Event& event : engine.step()) {
      Output& output = outputs[index.at(event.request)];
      output.tokens.push_back(event.token);
      output.logprobs.push_back(event.logprob);
      output.cached_tokens = event.cached_tokens;
      output.error = event.error;
      output.events.push_back(event);
    }
  }
  return outputs;
}

inline Output run_one(Engine& engine, const Request& request) { return run(engine, {request})[0]; }

inline Request sampled(std::vector<TokenId> prompt, std::int64_t max_tokens) {
  const std::uint64_t seed = prompt.size();
  return {std::move(prompt), max_tokens, {.temperature = 1}, seed};
}

/// Its reply is mostly one token and now and then another, so lookup drafts it, and is often wrong.
inline Request repetitive(std::int64_t prompt_size, std::int64_t max_tokens) {
  Request request = sampled(random_tokens(prompt_size, prompt_size), max_tokens);
  request.sampling.temperature = 4;
  request.logit_bias = {{1, 100}, {2, 93}};
  return request;
}

/// A GPU's way of stepping, which every device can follow, with short chunks.
inline const EngineOptions kPipelined{.chunk = 48, .steps_in_flight = 2, .capture = true};

}  // namespace wick::test
