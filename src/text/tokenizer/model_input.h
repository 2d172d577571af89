#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "wick/tokenizer.h"

namespace wick {

/// A text or a pair of texts, as an encoder reads it.
struct ModelInput {
  std::vector<TokenId> ids;
  /// One for each id: which segment embedding it takes.
  std::vector<std::int32_t> type_ids;
  /// Whether tokens were left out to keep to `max_tokens`.
  bool truncated = false;
};

struct ModelInputOptions {
  bool add_special_tokens = true;
  /// If positive, the most ids, markers included. A pair loses tokens from its longer text first.
  std::int64_t max_tokens = 0;
  /// Whether a text loses its start rather than its end.
  bool truncate_left = false;
};

/// Encodes as `tokenizers` does, by the post-processor's template for one text or for a pair.
ModelInput encode_input(const Tokenizer& tokenizer, std::string_view first,
                        std::optional<std::string_view> second, const ModelInputOptions& options);

}  // namespace wick
