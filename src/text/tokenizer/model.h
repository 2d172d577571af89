#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/merges.h"
#include "text/tokenizer/text.h"
#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// A token, and the bytes of a word that it stands for.
struct Piece {
  TokenId id;
  Span span;
};

/// Cuts words into the tokens of a vocabulary.
class Model {
 public:
  explicit Model(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  virtual ~Model() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// Appends the ids of each word of `text`.
  virtual void encode(std::string_view text, const Words& words,
                      std::vector<TokenId>& ids) const = 0;
  /// The ids of one word again, each with its place.
  virtual std::vector<Piece> locate(std::string_view word) const = 0;

 protected:
  std::vector<TokenId> encode_word(std::string_view word) const;
  /// Returns `unknown`, which is to stand for `text`. A vocabulary may lack it until it is needed.
  static TokenId require_unknown(TokenId unknown, std::string_view text);

 private:
  Vocabulary vocabulary_;
};

struct BpeOptions {
  /// Without it, a character that has no token is dropped.
  std::optional<std::string> unknown_token;
  std::string continuing_subword_prefix;
  std::string end_of_word_suffix;
  bool fuse_unknown = false;
  bool byte_fallback = false;
  /// A word that is a token is taken whole.
  bool ignore_merges = false;
};

struct WordPieceOptions {
  std::string unknown_token = "[UNK]";
  std::string continuing_subword_prefix = "##";
  std::size_t max_word_chars = 100;
};

struct UnigramOptions {
  TokenId unknown_id = kNone;
  bool byte_fallback = false;
};

std::unique_ptr<Model> make_bpe(Vocabulary vocabulary, const MergeList& merges, BpeOptions options);
/// BPE that merges by the score of each id, as SentencePiece and tiktoken do.
std::unique_ptr<Model> make_scored_bpe(Vocabulary vocabulary, std::span<const double> scores,
                                       BpeOptions options);
std::unique_ptr<Model> make_word_piece(Vocabulary vocabulary, const WordPieceOptions& options);
std::unique_ptr<Model> make_word_level(Vocabulary vocabulary, std::string_view unknown_token);
/// `scores` holds the log-probability of each id.
std::unique_ptr<Model> make_unigram(Vocabulary vocabulary, std::vector<double> scores,
                                    const UnigramOptions& options);

}  // namespace wick::tokenization
