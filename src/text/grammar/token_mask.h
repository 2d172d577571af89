#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "wick/tokenizer.h"

namespace wick::grammar {

/// A set of tokens, laid out as `TokenConstraint::fill_mask` gives it.
class TokenMask {
 public:
  static constexpr TokenId kWordBits = 32;

  explicit TokenMask(std::size_t tokens) : words_((tokens + kWordBits - 1) / kWordBits) {}

  static std::uint32_t bit_of(TokenId id) { return 1U << (static_cast<unsigned>(id) % kWordBits); }

  void add(TokenId id) { words_[static_cast<unsigned>(id) / kWordBits] |= bit_of(id); }
  void remove(TokenId id) { words_[id / kWordBits] &= ~bit_of(id); }
  void clear() { std::ranges::fill(words_, 0); }

  void add(const TokenMask& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  }

  void intersect(const TokenMask& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and{});
  }

  std::span<const std::uint32_t> words() const { return words_; }

 private:
  std::vector<std::uint32_t> words_;
};

}  // namespace wick::grammar
