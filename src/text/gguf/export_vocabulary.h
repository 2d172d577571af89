#pragma once

#include <cstdint>

#include "formats/gguf_metadata.h"
#include "text/tokenizer/document.h"
#include "wick/tokenizer.h"

namespace wick::tokenization {

/// A tokenizer that has been loaded without an error.
struct Original {
  const Document& document;
  const Tokenizer& tokenizer;
};

/// Sets the kind of vocabulary, its options, its merges or scores, and exactly `rows` tokens.
/// Throws, naming the stage, if the pipeline is of no kind that GGUF knows.
void export_vocabulary(gguf::Metadata& metadata, const Original& original, std::int64_t rows);

}  // namespace wick::tokenization
