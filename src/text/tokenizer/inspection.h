#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wick/tokenizer.h"

// What servers need to know of single tokens.
namespace wick {

struct LocatedToken {
  TokenId id = 0;
  /// As the vocabulary spells it.
  std::string spelling;
  /// The bytes [first, second) of the text that it stems from. A marker has none.
  std::optional<std::pair<std::size_t, std::size_t>> range;
};

/// The ids that `Tokenizer::encode` gives, with the offsets that `tokenizers` gives them.
std::vector<LocatedToken> locate_tokens(const Tokenizer& tokenizer, std::string_view text,
                                        const EncodeOptions& options = {});

struct TokenBytes {
  /// What the token adds to a text in whose middle it stands. It need not be UTF-8.
  std::string bytes;
  /// Whether decoding can skip it.
  bool special = false;
};

/// For each id below `vocab_size()`. An unused id has no bytes.
std::vector<TokenBytes> token_bytes(const Tokenizer& tokenizer);

}  // namespace wick
