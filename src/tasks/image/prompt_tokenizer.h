#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_source.h"
#include "text/tokenizer/load.h"
#include "wick/tokenizer.h"

namespace wick {

/// CLIP's tokenizer, from a folder of a diffusers model.
class PromptTokenizer {
 public:
  struct Prompt {
    /// The start token, the text, the end token, and padding.
    std::vector<TokenId> ids;
    /// Where the first end token stands.
    std::int64_t end = 0;
    /// How many tokens did not fit.
    std::int64_t dropped = 0;
  };

  PromptTokenizer(ModelSource& source, const std::string& folder);

  Prompt encode(std::string_view text, std::int64_t length) const;
  std::int64_t vocabulary() const { return tokenizer_.vocab_size(); }

 private:
  PromptTokenizer(ModelSource& source, const std::string& folder,
                  const tokenization::Settings& settings);

  Tokenizer tokenizer_;
  TokenId start_, end_, pad_;
};

}  // namespace wick
