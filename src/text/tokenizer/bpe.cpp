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
      if (const TokenId whole = find_whole(word); whole != kNone) {
        ids.push_back(whole);
        continue;
      }
      const std::size_t start = ids.size();
      // A long word would otherwise be copied again and again as its symbols arrive.
      if (word.size() > ids.capacity()) ids.reserve(start + word.size());
      append_symbols(word, ids, [](std::size_t /*size*/) {});
      ids.resize(start + merges_.apply(std::span(ids).subspan(start)));
    }
  }

  std::vector<Piece> locate(std::string_view word) const override {
    if (const TokenId whole = find_whole(word); whole != kNone) return {{whole, {0, word.size()}}};
    std::vector<TokenId> symbols;
    std::vector<std::size_t> ends = {0};
    append_symbols(word, symbols, [&](std::size_t size) { ends.push_back(ends.back() + size); });

    // A merged token is spelt as its symbols are, less the prefix of all but the first.
    const auto length = [&](TokenId id) { return vocabulary().token(id).size(); };
    const std::size_t prefix_size = options_.continuing_subword_prefix.size();
    std::vector<Piece> pieces;
    std::size_t next = 0;
    for (const TokenId id : encode_word(word)) {
      const std::size_t first = next;
      for (std::size_t spelt = 0; next < symbols.size() && spelt < length(id); ++next) {
        spelt += length(symbols[next]) - (next > first ? prefix_size : 0);
      }
      pieces.push_back({id, {ends[first], ends[next]}});
    }
    return pieces;
  }

 private:
  TokenId find_whole(std::string_view word) const {
    return options_.ignore_merges ? vocabulary().find(word) : kNone;
  }

  /// Appends the tokens that merging starts from: one per character, or per byte of one. Tells
  /// `measure` how many bytes each stands for.
  template <typename Measure>
  void append_symbols(std::string_view word, std::vector<TokenId>& ids, Measure measure) const {
    const std::string_view prefix = options_.continuing_subword_prefix;
    const std::string_view suffix = options_.end_of_word_suffix;
    std::string affixed;
    std::size_t unknown_bytes = 0;  // As in `tokenizers`, fallback bytes overtake an unknown token.
    const auto end_unknown = [&] {
      if (unknown_bytes == 0) return;
      ids.push_back(unknown_);
      measure(std::exchange(unknown_bytes, 0));
    };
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
        end_unknown();
        ids.push_back(id);
        measure(c.end - c.begin);
      } else if (bytes_.spell(symbol, ids)) {
        for (std::size_t i = 0; i < symbol.size(); ++i) measure(1);
      } else if (options_.unknown_token) {
        require_unknown(unknown_, symbol);
        if (!options_.fuse_unknown) end_unknown();
        unknown_bytes += c.end - c.begin;
      }
    });
    end_unknown();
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

std::unique_ptr<Model> make_scored_bpe(Vocabulary vocabulary, std::span<const double> scores,
                                       BpeOptions options) {
  return std::make_unique<Bpe>(std::move(vocabulary), std::move(options), scores);
}

}  // namespace wick::tokenization
