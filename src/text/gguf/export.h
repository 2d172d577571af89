#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "formats/gguf_metadata.h"
#include "io/model_source.h"
#include "text/chat_settings.h"
#include "text/tokenizer/document.h"
#include "wick/tokenizer.h"

namespace wick {

/// Sets the keys under "tokenizer" from a model's tokenizer, special tokens and templates.
/// `rows` is the embedding's, and `end_tokens` end a reply. Set the keys under "general" first.
/// Throws if the tokenizer is of a kind that GGUF has no name for.
void add_text_metadata(gguf::Metadata& metadata, ModelSource& source, std::int64_t rows,
                       std::span<const TokenId> end_tokens);

/// What a model has to say about text, once it has been read.
struct TextDefinition {
  tokenization::Document tokenizer;
  /// Names it in errors.
  std::string_view origin;
  ChatSettings chat;
  std::span<const TokenId> end_tokens;
};

void add_text_metadata(gguf::Metadata& metadata, TextDefinition definition, std::int64_t rows);

}  // namespace wick
