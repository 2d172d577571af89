#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/grammar.h"
#include "wick/tokenizer.h"

namespace wick {

/// What constraints and log-probabilities need of a vocabulary. Each table is made when it is first
/// asked for, so that a model starts sooner. Any number of threads may use one at once.
class TokenTables {
 public:
  explicit TokenTables(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }
  std::span<const TokenBytes> tokens() const {
    return tokens_.get([&](auto& table) { table = token_bytes(tokenizer_); });
  }
  /// Empty for an id that only the model has.
  std::string_view bytes(TokenId token) const {
    const std::span<const TokenBytes> all = tokens();
    return std::cmp_less(token, all.size()) ? std::string_view(all[token].bytes) : "";
  }
  const grammar::Compiler& compiler() const {
    return compiler_.get([&](auto& table) { table.emplace(tokens()); });
  }

 private:
  template <typename T>
  class Lazy {
   public:
    const T& get(const auto& make) const {
      const std::lock_guard lock(mutex_);
      if (!value_) make(value_);
      return *value_;
    }

   private:
    mutable std::mutex mutex_;
    mutable std::optional<T> value_;
  };

  Tokenizer tokenizer_;
  Lazy<std::vector<TokenBytes>> tokens_;
  Lazy<grammar::Compiler> compiler_;
};

}  // namespace wick
