#include "text/tokenizer/model.h"

#include "core/fail.h"

namespace wick::tokenization {

TokenId Model::require_unknown(TokenId unknown, std::string_view text) {
  if (unknown == kNone) {
    fail("tokenizer: the vocabulary has no token for {}, and no unknown token to use instead",
         quote(text));
  }
  return unknown;
}

}  // namespace wick::tokenization
