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
        max_word_chars_(options.max_word_chars) {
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
