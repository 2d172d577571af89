#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/trie.h"
#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// A token that is found in the text before the model sees it.
struct AddedToken {
  std::string content;
  /// Decoding can skip it.
  bool special = false;
  /// It is normalized, and found in the normalized text.
  bool normalized = false;
  /// It takes the white space on that side with it.
  bool lstrip = false;
  bool rstrip = false;
  /// It does not count inside a word.
  bool single_word = false;
};

class AddedTokens {
 public:
  /// An added token, or a stretch of other text, whose id is kNone.
  struct Segment {
    Span span;
    TokenId id;
  };

  /// A token keeps its id in `vocabulary`. The others are numbered on from the vocabulary's size.
  AddedTokens(std::vector<AddedToken> tokens, const Vocabulary& vocabulary,
              const std::vector<Normalizer>& normalizers);

  /// Whether a token counts where it was found.
  using Filter = std::function<bool(TokenId id, Span match)>;

  /// Cuts `text` at the tokens whose `normalized` flag is the one given.
  std::vector<Segment> split(std::string_view text, bool normalized, const Filter& admits) const;

  /// Null unless the id is an added token's.
  const AddedToken* token(TokenId id) const;
  /// The token's id, or kNone.
  TokenId find(std::string_view content) const;
  /// The text that an id decodes to, if it is an added token's.
  std::optional<std::string_view> spelling(TokenId id) const;
  bool is_special(std::string_view spelling) const;
  /// One more than the highest id.
  TokenId end_id() const { return end_id_; }

 private:
  struct Entry {
    AddedToken token;
    TokenId id;
  };

  // All of these number the tokens by their place in `entries_`.
  std::vector<Entry> entries_;
  Vocabulary contents_;
  Vocabulary spellings_;
  IdMap by_id_;
  Trie in_raw_text_;
  Trie in_normalized_text_;

  TokenId end_id_ = 0;
};

}  // namespace wick::tokenization
