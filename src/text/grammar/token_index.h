#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/token_mask.h"
#include "text/grammar/token_trie.h"
#include "text/tokenizer/inspection.h"

namespace wick::grammar {

/// A vocabulary, arranged for making masks.
///
/// Most tokens are plain: whole characters that a JSON string may hold as they are. Inside a
/// string these are masked in bulk, and only the few others are matched byte by byte.
class TokenIndex {
 public:
  explicit TokenIndex(std::span<const TokenBytes> tokens);

  std::size_t size() const { return is_special_.size(); }
  bool is_special(TokenId id) const { return is_special_[id]; }

  std::string_view bytes(TokenId id) const {
    return std::string_view(bytes_).substr(starts_[id], starts_[id + 1] - starts_[id]);
  }

  /// The printable ASCII characters that no token spells by itself.
  const std::string& missing_chars() const { return missing_chars_; }
  /// All that have any bytes.
  const TokenMask& used() const { return used_; }
  /// Those in which more bytes follow `byte`.
  std::vector<TokenId> running_past(char byte) const;

  // By bytes.
  const TokenTrie& ordinary() const { return ordinary_; }
  const TokenTrie& special() const { return special_; }
  /// The ordinary tokens that are not plain, and yet may follow a character in a string.
  const TokenTrie& irregular() const { return irregular_; }

  /// By characters.
  const TokenTrie& plain() const { return plain_; }
  /// Adds the plain tokens of up to so many characters.
  void add_plain(std::int32_t most_chars, TokenMask& mask) const;

 private:
  struct LongToken {
    TokenId id;
    std::int32_t chars;
  };

  void index_plain(std::span<const TokenTrie::Entry> entries);

  std::string bytes_;
  std::vector<std::size_t> starts_ = {0};
  std::vector<bool> is_special_;
  std::string missing_chars_;
  TokenMask used_;
  TokenTrie ordinary_;
  TokenTrie special_;
  TokenTrie irregular_;
  TokenTrie plain_;
  std::vector<TokenMask> plain_up_to_;  // By the most characters.
  std::vector<LongToken> longer_plain_;
};

}  // namespace wick::grammar
