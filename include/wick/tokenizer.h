#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"

namespace wick {

using TokenId = std::int32_t;

struct EncodeOptions {
  /// Adds the model's markers, such as the start token. A rendered chat has them already.
  bool add_special_tokens = true;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// Text to ids and back, as a model's tokenizer files define it. Copies share their tables, and
/// any number of threads may use one at once.
class WICK_API Tokenizer {
 public:
  /// `model` is a hub id, a folder or a tokenizer.json.
  explicit Tokenizer(std::string_view model, const HubOptions& hub = {});

  /// Never pads or truncates. Throws if `text` is not UTF-8.
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Always valid UTF-8. An id beyond the vocabulary gives no text.
  std::string decode(std::span<const TokenId> ids, const DecodeOptions& options = {}) const;

  /// One more than the highest id.
  std::int64_t vocab_size() const;
  std::optional<TokenId> token_to_id(std::string_view token) const;

 private:
  friend class DecodeStream;
  friend struct TokenizerImpl;
  explicit Tokenizer(std::shared_ptr<const struct TokenizerImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const TokenizerImpl> impl_;
};

/// Decodes ids as they arrive, and holds back a character until all its bytes are there.
class WICK_API DecodeStream {
 public:
  /// `context` is what came before, such as a prompt: it gives no text, but decides the spacing.
  explicit DecodeStream(Tokenizer tokenizer, std::span<const TokenId> context = {},
                        const DecodeOptions& options = {});
  DecodeStream(DecodeStream&&) noexcept;
  DecodeStream& operator=(DecodeStream&&) noexcept;
  ~DecodeStream();

  /// The text that this id completes, which may be empty.
  std::string push(TokenId id);
  /// What is still held back, with U+FFFD for bytes that never became a character.
  std::string finish();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace wick
