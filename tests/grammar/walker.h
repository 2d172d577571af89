#pragma once

#include <array>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/token_mask.h"
#include "text/tokenizer/unicode.h"

namespace wick::test {

/// A vocabulary whose first ids are the bytes, followed by `words`.
inline std::vector<TokenBytes> bytes_and(const std::vector<TokenBytes>& words) {
  std::vector<TokenBytes> tokens(256);
  for (std::size_t byte = 0; byte < 256; ++byte) tokens[byte].bytes = static_cast<char>(byte);
  tokens.insert(tokens.end(), words.begin(), words.end());
  return tokens;
}

/// Plays a model that writes whatever the masks allow. Its end token follows the vocabulary.
class Walker {
 public:
  explicit Walker(std::vector<TokenBytes> tokens)
      : tokens_(std::move(tokens)), compiler_(tokens_), mask_(tokens_.size() / 32 + 2) {
    for (TokenId id = 0; id < end_token(); ++id) {
      const std::string& text = tokens_[id].bytes;
      all_.push_back(id);
      if (text.find_first_of("\"\\[]{},:") != text.npos) syntax_.push_back(id);
      if (!tokenization::is_utf8(text)) broken_.push_back(id);
      if (text.size() == 1) single_.push_back(id);
      if (text == "\"" || text == "]" || text == "}") closing_.push_back(id);
    }
  }

  TokenId end_token() const { return static_cast<TokenId>(tokens_.size()); }
  const std::string& bytes(TokenId id) const { return tokens_[id].bytes; }

  grammar::CompiledForm prepare(const grammar::ReplyForm& form) const {
    grammar::Budget budget;
    return compiler_.prepare(form, budget);
  }

  std::unique_ptr<TokenConstraint> start(const grammar::CompiledForm& form,
                                         grammar::ConstraintOptions options = {}) const {
    options.end_tokens.push_back(end_token());
    return compiler_.start(form, options);
  }

  std::unique_ptr<TokenConstraint> compile(const grammar::ReplyForm& form,
                                           const grammar::ConstraintOptions& options = {}) const {
    return start(prepare(form), options);
  }

  /// Makes the mask that `allows` reads.
  void look(TokenConstraint& constraint) { constraint.fill_mask(mask_); }
  bool allows(TokenId id) const { return (mask_[id / 32] & grammar::TokenMask::bit_of(id)) != 0; }

  /// Whether the masks allow these ids, one after the other.
  bool follow(TokenConstraint& constraint, std::span<const TokenId> ids) {
    for (const TokenId id : ids) {
      look(constraint);
      if (!allows(id)) return false;
      constraint.accept(id);
    }
    return true;
  }

  /// An allowed token: most often a troublesome one, or one that brings the end nearer.
  TokenId pick(std::mt19937& random, bool hurries) const {
    const std::array pools = {&all_, &syntax_, &syntax_, &broken_, &single_};
    if (allows(end_token()) && (hurries || random() % 4 == 0)) return end_token();
    for (const auto* pool :
         {hurries ? &closing_ : pools[random() % pools.size()], &single_, &all_}) {
      std::vector<TokenId> allowed;
      std::ranges::copy_if(*pool, std::back_inserter(allowed),
                           [&](TokenId id) { return allows(id); });
      if (!allowed.empty()) return allowed[random() % allowed.size()];
    }
    return end_token();
  }

  /// The ids of a random reply, without its end token; or nothing if it has not ended in time.
  std::optional<std::vector<TokenId>> walk(TokenConstraint& constraint, std::mt19937& random) {
    constexpr std::size_t kLeisure = 60, kPatience = 5000;
    for (std::vector<TokenId> ids; ids.size() < kPatience;) {
      look(constraint);
      const TokenId id = pick(random, ids.size() > kLeisure);
      constraint.accept(id);
      if (id == end_token()) return ids;
      ids.push_back(id);
    }
    return std::nullopt;
  }

 private:
  std::vector<TokenBytes> tokens_;
  grammar::Compiler compiler_;
  std::vector<std::uint32_t> mask_;
  std::vector<TokenId> all_, syntax_, broken_, single_, closing_;
};

}  // namespace wick::test
