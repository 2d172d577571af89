#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wick/tokenizer.h"

namespace wick {

/// The tokens from `first` up to, but not including, `end`.
struct WordSpan {
  std::string text;
  std::size_t first = 0;
  std::size_t end = 0;
};

/// Splits at spaces, or in a language without them, wherever a token ends a character. Punctuation
/// goes with the word that it opens or closes.
std::vector<WordSpan> split_words(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                                  std::string_view language);

}  // namespace wick
