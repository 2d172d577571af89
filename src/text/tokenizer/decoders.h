#pragma once

#include <string>

#include "text/tokenizer/decoding.h"
#include "text/tokenizer/pre_tokenizers.h"

namespace wick::tokenization::decoders {

Decoder byte_level();
/// Turns tokens such as <0x0A> into their bytes.
Decoder byte_fallback();
Decoder fuse();
/// Takes up to `start` and `stop` of `content` off the two ends of each token.
Decoder strip(char32_t content, std::size_t start, std::size_t stop);
Decoder replace(Pattern pattern, std::string content);
Decoder metaspace(const MetaspaceOptions& options);
/// Puts a space before each token that does not start with `prefix`. `cleanup` takes it away again
/// before punctuation and contractions.
Decoder word_piece(std::string prefix, bool cleanup);
/// Turns the suffix that ends a word into a space.
Decoder end_of_word(std::string suffix);
/// Puts a space between tokens, which is what a tokenizer with no decoder does.
Decoder spaces();

}  // namespace wick::tokenization::decoders
