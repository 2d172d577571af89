#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "engine/stop_filter.h"
#include "engine/text_files.h"

namespace wick {

/// Turns a reply's tokens into text, up to the first stop string. Without a tokenizer there is
/// none.
class ReplyText {
 public:
  /// Throws if a stop string is faulty, or there is no tokenizer to find it by.
  ReplyText(const TextFiles& files, std::span<const TokenId> prompt, std::vector<std::string> stop,
            const DecodeOptions& options = {.skip_special_tokens = true});

  /// What can be shown after this token, which is all that is left if it is the last. A stop string
  /// makes it the last, by setting the event's `finish`.
  std::string add(Event& event);
  /// What is still held back, for a reply that ends early.
  std::string finish();

 private:
  std::optional<DecodeStream> stream_;
  StopFilter filter_;
};

}  // namespace wick
