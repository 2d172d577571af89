#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "text/tokenizer/added_tokens.h"
#include "wick/tokenizer.h"

namespace wick::tokenization {

/// A short text that two tokenizers encode or decode differently, if they differ on any of these:
/// each token below `rows`, each added token in and between words, and runs of white space.
std::optional<std::string> find_difference(const Tokenizer& original, const Tokenizer& copy,
                                           std::span<const AddedToken> added_tokens,
                                           std::int64_t rows);

}  // namespace wick::tokenization
