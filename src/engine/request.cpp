#include "engine/request.h"

#include "core/fail.h"

namespace wick {

void check_prompt(std::span<const TokenId> prompt, std::int64_t vocabulary, std::int64_t context) {
  if (prompt.empty()) fail("generate: the prompt is empty; give at least one token");
  for (const TokenId token : prompt) {
    if (token < 0 || token >= vocabulary) {
      fail("generate: token id {} is out of range; this model's vocabulary has ids from 0 to {}",
           token, vocabulary - 1);
    }
  }
  if (std::ssize(prompt) >= context) {
    fail(
        "generate: a prompt of {} tokens leaves no room for a reply in the context of {}; "
        "shorten it, or set a larger context",
        prompt.size(), context);
  }
}

}  // namespace wick
