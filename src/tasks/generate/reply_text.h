#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reasoning.h"
#include "engine/request.h"
#include "tasks/generate/stop_filter.h"
#include "tasks/generate/text_files.h"

namespace wick {

/// Turns a reply's tokens into text, up to the first stop string of its answer. Without a tokenizer
/// there is none.
class ReplyText {
 public:
  struct Options {
    /// One that spells out a special token is found even if that token is skipped.
    std::vector<std::string> stop;
    bool skip_special_tokens = true;
    /// Special tokens that are never skipped.
    std::vector<TokenId> marker_tokens;
    /// Stop strings do not apply to it.
    Reasoning reasoning;
  };

  /// Throws if a stop string is faulty, or there is no tokenizer to find it by.
  ReplyText(const TextFiles& files, std::span<const TokenId> prompt, Options options);

  /// What can be shown after this token, which is all that is left if it is the last. A stop string
  /// makes it the last, by setting the event's `finish`.
  std::string add(Event& event);
  /// What is still held back, for a reply that ends early.
  std::string finish();
  /// The stop string that ended the reply, or nothing.
  const std::string& found_stop() const { return filter_.found(); }

 private:
  /// The token's text, if it is left out of the reply.
  std::optional<std::string_view> skipped_spelling(TokenId token) const;
  std::string push(TokenId token);
  std::string push_skipped(std::string_view spelling);
  std::string filtered(const ReasoningSplitter::Parts& parts);

  std::optional<Tokenizer> tokenizer_;
  std::optional<DecodeStream> stream_;
  ReasoningSplitter splitter_;
  StopFilter filter_;
  bool skips_special_tokens_;
  std::vector<TokenId> marker_tokens_;
};

}  // namespace wick
