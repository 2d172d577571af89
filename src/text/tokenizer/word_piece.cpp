#include "text/tokenizer/model.h"
#include "text/tokenizer/trie.h"

namespace wick::tokenization {
namespace {

/// Takes the longest token again and again. A word that cannot be covered is unknown as a whole.
class WordPiece final : public Model {
 public:
  WordPiece(Vocabulary tokens, const WordPieceOptions& options)
      : Model(std::move(tokens)),
        unknown_(vocabulary().find(options.unknown_token)),
        max_word_chars_(options.max_word_chars),
        prefix_size_(options.continuing_subword_prefix.size()) {
    const std::string_view prefix = options.continuing_subword_prefix;
    vocabulary().for_each([&](std::string_view token, TokenId id) {
      starts_.insert(token, id);
      if (token.starts_with(prefix)) continuations_.insert(token.substr(prefix.size()), id);
    });
  }

  void encode(std::string_view text, const Words& words, std::vector<TokenId>& ids) const override {
    for (const Span span : words) {
      const std::string_view word = span.of(text);
      const std::size_t start = ids.size();
      if (count_chars(word) > max_word_chars_ || !cover(word, ids)) {
        ids.resize(start);
        ids.push_back(require_unknown(unknown_, word));
      }
    }
  }

  std::vector<Piece> locate(std::string_view word) const override {
    std::vector<Piece> pieces;
    for (const TokenId id : encode_word(word)) {
      const std::size_t begin = pieces.empty() ? 0 : pieces.back().span.end;
      const std::size_t size = vocabulary().token(id).size() - (begin > 0 ? prefix_size_ : 0);
      pieces.push_back({id, {begin, begin + size}});
    }
    pieces.back().span.end = word.size();  // The unknown token is not as long as its word.
    return pieces;
  }

 private:
  bool cover(std::string_view word, std::vector<TokenId>& ids) const {
    for (const Trie* tokens = &starts_; !word.empty(); tokens = &continuations_) {
      const Trie::Match match = tokens->longest_prefix(word);
      if (match.value == kNone) return false;
      ids.push_back(match.value);
      word.remove_prefix(match.size);
    }
    return true;
  }

  TokenId unknown_;
  std::size_t max_word_chars_;
  std::size_t prefix_size_;
  Trie starts_;
  Trie continuations_;
};

/// Knows whole words only.
class WordLevel final : public Model {
 public:
  WordLevel(Vocabulary tokens, std::string_view unknown_token)
      : Model(std::move(tokens)), unknown_(vocabulary().find(unknown_token)) {}

  void encode(std::string_view text, const Words& words, std::vector<TokenId>& ids) const override {
    for (const Span span : words) {
      const TokenId id = vocabulary().find(span.of(text));
      ids.push_back(id != kNone ? id : require_unknown(unknown_, span.of(text)));
    }
  }

  std::vector<Piece> locate(std::string_view word) const override {
    return {{encode_word(word).front(), {0, word.size()}}};
  }

 private:
  TokenId unknown_;
};

}  // namespace

std::unique_ptr<Model> make_word_piece(Vocabulary vocabulary, const WordPieceOptions& options) {
  return std::make_unique<WordPiece>(std::move(vocabulary), options);
}

std::unique_ptr<Model> make_word_level(Vocabulary vocabulary, std::string_view unknown_token) {
  return std::make_unique<WordLevel>(std::move(vocabulary), unknown_token);
}

}  // namespace wick::tokenization
