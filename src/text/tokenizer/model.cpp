#include "text/tokenizer/model.h"

#include "core/fail.h"

namespace wick::tokenization {

std::vector<TokenId> Model::encode_word(std::string_view word) const {
  std::vector<TokenId> ids;
  encode(word, {{0, word.size()}}, ids);
  return ids;
}

TokenId Model::require_unknown(TokenId unknown, std::string_view text) {
  if (unknown == kNone) {
    fail("tokenizer: the vocabulary has no token for {}, and no unknown token to use instead",
         quote(text));
  }
  return unknown;
}

}  // namespace wick::tokenization
