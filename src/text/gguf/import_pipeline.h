#pragma once

#include "formats/gguf_metadata.h"
#include "text/gguf/schema.h"
#include "text/tokenizer/pipeline.h"

namespace wick::tokenization {

/// Builds what the keys under "tokenizer.ggml" describe.
Pipeline import_pipeline(const gguf::Metadata& metadata);

/// Whether the start token goes before a text.
bool adds_bos(const gguf::Metadata& metadata);

/// The spelling of each id, as the file has it. Empty if the file has no tokens.
std::vector<std::string_view> token_texts(const gguf::Metadata& metadata);

/// The type of each id, which is "control" for a token that is known to be one.
std::vector<TokenType> token_types(const gguf::Metadata& metadata,
                                   std::span<const std::string_view> texts);

/// The id of the token that has this role, or kNone. Files write an id beyond the tokens for none.
TokenId find_role(const gguf::Metadata& metadata, const Role& role);

}  // namespace wick::tokenization
