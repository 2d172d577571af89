#include <array>

#include "text/tokenizer/model.h"

namespace wick::tokenization {
namespace {

class Bpe final : public Model {
 public:
  /// `rules` are what a MergeTable takes after the vocabulary.
  template <typename... Rules>
  Bpe(Vocabulary tokens, BpeOptions options, const Rules&... rules)
      : Model(std::move(tokens)),
        options_(std::move(options)),
        merges_(vocabulary(), rules...),
        bytes_(vocabulary(), options_.byte_fallback),
        unknown_(options_.unknown_token ? vocabulary().find(*options_.unknown_token) : kNone) {
    for (char32_t code = 0; code < common_chars_.size(); ++code) {
      std::string token;
      append_utf8(token, code);
      common_chars_[code] = vocabulary().find(token);
    }
  }

  void encode(std::string_view text, const Words& words, std::vector<TokenId>& ids) const override {
    for (const Span span : words) {
      const std::string_view word = span.of(text);
      if (const TokenId whole = options_.ignore_merges ? vocabulary().find(word) : kNone;
          whole != kNone) {
        ids.push_back(whole);
        continue;
      }
      const std::size_t start = ids.size();
      // A long word would otherwise be copied again and again as its symbols arrive.
      if (word.size() > ids.capacity()) ids.reserve(start + word.size());
      append_symbols(word, ids);
      ids.resize(start + merges_.apply(std::span(ids).subspan(start)));
    }
  }

 private:
  /// Appends the tokens that merging starts from: one per character, or per byte of one.
  void append_symbols(std::string_view word, std::vector<TokenId>& ids) const {
    const std::string_view prefix = options_.continuing_subword_prefix;
    const std::string_view suffix = options_.end_of_word_suffix;
    std::string affixed;
    bool owes_unknown = false;  // As in `tokenizers`, fallback bytes overtake an unknown token.
    for_each_char(word, [&](Char c) {
      std::string_view symbol = word.substr(c.begin, c.end - c.begin);
      const bool plain = prefix.empty() && suffix.empty();
      if (!plain) {
        affixed.assign(c.begin > 0 ? prefix : "").append(symbol);
        symbol = affixed.append(c.end == word.size() ? suffix : "");
      }
      const TokenId id = plain && c.code < common_chars_.size() ? common_chars_[c.code]
                                                                : vocabulary().find(symbol);
      if (id != kNone) {
        if (std::exchange(owes_unknown, false)) ids.push_back(unknown_);
        ids.push_back(id);
      } else if (!bytes_.spell(symbol, ids) && options_.unknown_token) {
        require_unknown(unknown_, symbol);
        if (std::exchange(owes_unknown, true) && !options_.fuse_unknown) ids.push_back(unknown_);
      }
    });
    if (owes_unknown) ids.push_back(unknown_);
  }

  BpeOptions options_;
  MergeTable merges_;
  ByteTokens bytes_;
  TokenId unknown_;
  /// The ids of the first code points, which include the whole byte-level alphabet.
  std::array<TokenId, 512> common_chars_;
};

}  // namespace

std::unique_ptr<Model> make_bpe(Vocabulary vocabulary, const MergeList& merges,
                                BpeOptions options) {
  const std::string prefix = options.continuing_subword_prefix;
  return std::make_unique<Bpe>(std::move(vocabulary), std::move(options), merges, prefix);
}

std::unique_ptr<Model> make_sentence_piece(Vocabulary vocabulary, std::span<const double> scores,
                                           std::optional<std::string> unknown_token) {
  BpeOptions options{
      .unknown_token = std::move(unknown_token), .fuse_unknown = true, .byte_fallback = true};
  return std::make_unique<Bpe>(std::move(vocabulary), std::move(options), scores);
}

}  // namespace wick::tokenization
