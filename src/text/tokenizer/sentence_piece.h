#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/document.h"

namespace wick::tokenization {

struct Settings;

/// What encoding needs of a file of SentencePiece's.
struct SentencePieceModel {
  struct Entry {
    std::string text;
    float score = 0;
    TokenType type = TokenType::kNormal;
  };

  /// By id.
  std::vector<Entry> pieces;
  /// Otherwise it is a Unigram model.
  bool is_bpe = false;
  bool byte_fallback = false;
  /// The table of replacements, which may be empty.
  std::string charsmap;
  bool remove_extra_whitespaces = true;
  bool escape_whitespaces = true;
  bool add_dummy_prefix = true;
  /// transformers' name for putting that prefix after each special token too.
  bool legacy = true;
};

SentencePieceModel parse_sentence_piece(std::string_view bytes);
/// Numbers the pieces as the tokenizer's class does, and takes over the settings' options.
void apply_settings(SentencePieceModel& model, const Settings& settings);
Document to_document(const SentencePieceModel& model);

}  // namespace wick::tokenization
