#pragma once

#include <optional>
#include <vector>

#include "formats/gguf_metadata.h"
#include "text/chat_settings.h"
#include "wick/tokenizer.h"

namespace wick {

/// The tokenizer that a GGUF file embeds, or nothing if it has none.
std::optional<Tokenizer> import_tokenizer(const gguf::Metadata& metadata);

ChatSettings import_chat_settings(const gguf::Metadata& metadata);

/// The tokens that end a reply, in ascending order. A file with no tokenizer may have them too.
std::vector<TokenId> read_end_tokens(const gguf::Metadata& metadata);

}  // namespace wick
