#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "text/tokenizer/load.h"

namespace wick::test {

using Ids = std::vector<TokenId>;

/// The tokenizer with this `model`, and with `members` for the rest of its JSON object.
inline Tokenizer tiny(std::string_view model, std::string_view members = R"("version": "1.0")") {
  return parse_tokenizer(fmt::format(R"({{"model": {}, {}}})", model, members), "tiny.json");
}

/// The member "vocab", with `tokens` numbered from 0.
inline std::string vocab(const std::vector<std::string>& tokens) {
  std::string entries;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    entries += fmt::format(R"({}"{}": {})", id > 0 ? ", " : "", tokens[id], id);
  }
  return fmt::format(R"("vocab": {{{}}})", entries);
}

inline std::string bpe(const std::vector<std::string>& tokens,
                       std::string_view members = R"("merges": [])") {
  return fmt::format(R"({{"type": "BPE", {}, {}}})", vocab(tokens), members);
}

/// A model whose ids are the bytes of the text.
inline std::string byte_model() {
  std::vector<std::string> tokens(256);
  for (std::size_t byte = 0; byte < 256; ++byte) tokens[byte] = fmt::format("<0x{:02X}>", byte);
  return bpe(tokens, R"("merges": [], "byte_fallback": true)");
}

/// What `normalizer` makes of `text`.
inline std::string normalized(std::string_view normalizer, std::string_view text) {
  const Ids bytes = tiny(byte_model(), fmt::format(R"("normalizer": {})", normalizer)).encode(text);
  return {bytes.begin(), bytes.end()};
}

inline std::string repeat(std::string_view text, std::size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

}  // namespace wick::test
