#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "wick/tokenizer.h"

namespace wick {

/// Guesses that a sequence goes on as it did the last time that it ended alike. It scores every
/// guess, also those that no step verifies, so it learns for free how far it can be trusted.
class NgramLookup {
 public:
  struct Guess {
    TokenId token = 0;
    /// That it and all before it are right.
    double chance = 0;
  };

  explicit NgramLookup(std::span<const TokenId> prompt);

  /// `tokens` have one more than before.
  void follow(std::span<const TokenId> tokens);
  /// Up to `most` tokens that may follow those.
  std::vector<Guess> guess(std::span<const TokenId> tokens, std::int64_t most) const;

 private:
  /// The `length` tokens before `end` equal the sequence's last.
  struct Match {
    std::int64_t end = 0;
    std::int64_t length = 0;
  };

  void index(std::span<const TokenId> tokens);
  Match longest_match(std::span<const TokenId> tokens) const;

  /// By the hash of a pair of tokens, where the latest ends. 0 is none.
  std::vector<std::int32_t> latest_;
  /// By where a pair ends, where the one before with its hash does.
  std::vector<std::int32_t> earlier_{0};
  Match match_;
  /// How often a match has gone on lately, by its length: 2, up to 4, 8, 16, 32, and longer.
  std::array<double, 6> hit_rates_{0.25, 0.45, 0.6, 0.8, 0.9, 0.95};
};

}  // namespace wick
