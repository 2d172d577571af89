#pragma once

#include <memory>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoding.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "wick/tokenizer.h"

namespace wick::tokenization {

/// All that defines a tokenizer, whatever file it came from, in the order that a text meets it.
struct Pipeline {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<const Model> model;
  PostProcessor post_processor;
  std::vector<Decoder> decoders;
  /// Whether special tokens are ordinary text, except where a chat template writes them.
  bool splits_special_tokens = false;
};

Tokenizer make_tokenizer(Pipeline pipeline);

}  // namespace wick::tokenization
