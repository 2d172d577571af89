#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/trie.h"

namespace wick::tokenization {
namespace {

/// How far an unknown character scores below the rarest token.
constexpr double kUnknownPenalty = 10;

/// Finds the likeliest way to cut each word, by the Viterbi algorithm.
class Unigram final : public Model {
 public:
  Unigram(Vocabulary tokens, std::vector<double> scores, const UnigramOptions& options)
      : Model(std::move(tokens)),
        scores_(std::move(scores)),
        bytes_(vocabulary(), options.byte_fallback),
        unknown_(options.unknown_id) {
    if (scores_.empty() || std::ssize(scores_) != vocabulary().end_id()) {
      fail("a Unigram model needs tokens and a score for each; found {} tokens and {} scores",
           vocabulary().end_id(), scores_.size());
    }
    if (unknown_ != kNone && !vocabulary().contains(unknown_)) {
      fail("the unknown token's id {} is not in the vocabulary", unknown_);
    }
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    vocabulary().for_each([&](std::string_view token, TokenId id) { tokens_.insert(token, id); });
  }

  void encode(std::string_view text, const Words& words, std::vector<TokenId>& ids) const override {
    std::vector<Path> best;
    for (const Span span : words) {
      search(span.of(text), best);
      const std::ptrdiff_t start = std::ssize(ids);
      walk_back(span.of(text), best, [&](Piece piece) { ids.push_back(piece.id); });
      std::reverse(ids.begin() + start, ids.end());
    }
  }

  std::vector<Piece> locate(std::string_view word) const override {
    std::vector<Path> best;
    search(word, best);
    std::vector<Piece> pieces;
    walk_back(word, best, [&](Piece piece) { pieces.push_back(piece); });
    std::ranges::reverse(pieces);
    return pieces;
  }

 private:
  /// The best way found to reach a position: its score and its last token.
  struct Path {
    double score = 0;
    TokenId id = kNone;
    std::uint32_t size = 0;
  };

  void search(std::string_view word, std::vector<Path>& best) const {
    best.assign(word.size() + 1, {});
    for_each_char(word, [&](Char c) {
      const auto improves = [&](TokenId id, std::size_t size, double score) {
        const Path path{best[c.begin].score + score, id, static_cast<std::uint32_t>(size)};
        Path& known = best[c.begin + size];
        const bool better = known.size == 0 || path.score > known.score;
        if (better) known = path;
        return better;
      };
      const std::size_t char_size = c.end - c.begin;
      bool is_token = false;
      tokens_.for_each_prefix(word.substr(c.begin), [&](Trie::Match match) {
        improves(match.value, match.size, scores_[match.value]);
        is_token |= match.size == char_size;
      });
      if (!is_token && improves(unknown_, char_size, unknown_score_)) {
        require_unknown(unknown_, word.substr(c.begin, char_size));
      }
    });
  }

  /// Visits the tokens of the best path, from the last to the first.
  template <typename Visit>
  void walk_back(std::string_view word, const std::vector<Path>& best, Visit visit) const {
    for (std::size_t position = word.size(); position > 0;) {
      const std::size_t end = position;
      if (best[end].id != unknown_) {
        position -= best[end].size;
        visit(Piece{best[end].id, {position, end}});
        continue;
      }
      while (position > 0 && best[position].id == unknown_) position -= best[position].size;
      std::vector<TokenId> run;
      append_unknown(word.substr(position, end - position), run);
      for (; !run.empty(); run.pop_back()) visit(Piece{run.back(), {position, end}});
    }
  }

  /// A run of unknown characters becomes its bytes, or else one token.
  void append_unknown(std::string_view run, std::vector<TokenId>& ids) const {
    const TokenId id = vocabulary().find(run);
    if (id != kNone || !bytes_.spell(run, ids)) ids.push_back(id != kNone ? id : unknown_);
  }

  std::vector<double> scores_;
  ByteTokens bytes_;
  TokenId unknown_;
  double unknown_score_;
  Trie tokens_;
};

}  // namespace

std::unique_ptr<Model> make_unigram(Vocabulary vocabulary, std::vector<double> scores,
                                    const UnigramOptions& options) {
  return std::make_unique<Unigram>(std::move(vocabulary), std::move(scores), options);
}

}  // namespace wick::tokenization
