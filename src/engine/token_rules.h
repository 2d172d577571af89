#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "wick/config.h"
#include "wick/tokenizer.h"

namespace wick {

/// The tokens that a model's generation config rules out or favours, as transformers reads it.
/// Ids may lie outside the vocabulary, and then mean nothing.
struct TokenRules {
  struct Bias {
    /// The last is biased wherever the others have just come.
    std::vector<TokenId> tokens;
    float value = 0;

    bool operator==(const Bias&) const = default;
  };

  /// Where a sequence stands before a draw.
  struct Position {
    /// The prompt and the reply. Unless the rules look back, the newest may be missing.
    std::span<const TokenId> tokens;
    std::int64_t prompt_size = 0;
    /// How many tokens the reply has.
    std::int64_t drawn = 0;
  };

  static TokenRules read(const Config& json, std::span<const TokenId> end_tokens);

  /// Whether they depend on a sequence's tokens, and not just on their number.
  bool looks_back() const;
  /// Whether the bans may differ from those of the draw before.
  bool bans_change_at(const Position& position) const;
  bool biases_look_back() const;

  std::vector<TokenId> banned_at(const Position& position,
                                 std::span<const TokenId> end_tokens) const;
  /// `logits` has an entry for each token.
  void add_biases(const Position& position, std::span<float> logits) const;

  bool operator==(const TokenRules&) const = default;

  /// Never drawn, and never drawn first.
  std::vector<TokenId> suppressed, suppressed_first;
  /// Never completed. Each has at least two tokens.
  std::vector<std::vector<TokenId>> bad_words;
  /// If positive, no run of so many tokens comes twice.
  std::int64_t unique_ngrams = 0;
  /// Nothing ends before the reply, or the whole sequence, is so long.
  std::int64_t min_new_tokens = 0, min_length = 0;
  std::vector<Bias> biases;
};

}  // namespace wick
