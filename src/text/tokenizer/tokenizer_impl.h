#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "text/tokenizer/pipeline.h"

namespace wick {

struct TokenizerImpl {
  tokenization::Pipeline pipeline;
  tokenization::AddedTokens added;
  tokenization::Markers markers;

  explicit TokenizerImpl(tokenization::Pipeline parts);

  static Tokenizer make(tokenization::Pipeline parts);
  static const TokenizerImpl& of(const Tokenizer& tokenizer) { return *tokenizer.impl_; }

  const tokenization::Vocabulary& vocabulary() const { return pipeline.model->vocabulary(); }
  /// Nothing if the id is unused.
  std::optional<std::string_view> spelling(TokenId id) const;

  /// Receives the parts of a text in order.
  class Parts {
   public:
    virtual ~Parts() = default;

    /// `match` includes the white space that the token takes with it.
    virtual void on_added_token(TokenId id, std::string_view match, tokenization::Span origin) = 0;
    virtual void on_words(const tokenization::Text& text, const tokenization::Words& words) = 0;

    /// Whether it depends on its place in the input if this added token counts.
    virtual bool guards(TokenId /*id*/) { return false; }
    /// Whether such a token counts where it stems from `origin`. If not, it is ordinary text.
    virtual bool admits(TokenId /*id*/, tokenization::Span /*origin*/) { return true; }
  };

  /// Runs every stage before the model. Origins mean something only if they are tracked.
  void cut(std::string_view input, bool tracks_origins, Parts& parts) const;
  void decode(std::span<const TokenId> ids, const DecodeOptions& options,
              tokenization::Decoding& out) const;
};

}  // namespace wick
