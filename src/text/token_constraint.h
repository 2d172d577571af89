#pragma once

#include <cstdint>
#include <span>

#include "wick/tokenizer.h"

namespace wick {

/// Follows one reply, and says which tokens may continue it. One thread at a time may use it.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  /// Sets bit t % 32 of word t / 32 if token t may come next, and clears it otherwise. The words
  /// may outnumber the tokenizer's ids. Throws if no token may.
  virtual void fill_mask(std::span<std::uint32_t> words) = 0;
  /// Takes a token that the mask allowed.
  virtual void accept(TokenId token) = 0;
  /// Whether the reply is whole, and nothing could follow.
  virtual bool is_exhausted() const = 0;
};

}  // namespace wick
