#include "tasks/generate/prompt_use.h"

#include "core/fail.h"

namespace wick {

void PromptUse::check(std::span<const TokenId> prompt) const {
  if (is_source() && std::ssize(prompt) > longest()) {
    fail(
        "generate: the prompt has {} tokens, but this model's encoder reads at most {}; shorten it",
        prompt.size(), longest());
  }
  check_prompt(prompt, vocabulary, longest() + 1);
}

Request PromptUse::for_engine(Request request) const {
  if (!is_source()) return request;
  check(request.prompt);
  request.source = {Media::Kind::text, Tensor::from(request.prompt, {std::ssize(request.prompt)})};
  request.prompt = {decoder_start};
  request.message_ends.clear();
  return request;
}

}  // namespace wick
