#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/field.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// A parsed tokenizer.json, or another file in that form. `model.vocab` and `model.merges` are
/// nearly all of it, so they go straight into their tables, and are empty in the JSON that is kept.
struct Document {
  std::shared_ptr<nlohmann::json> json;
  Vocabulary vocabulary;
  /// By id.
  std::vector<double> scores;
  MergeList merges;
  /// Whether the model is a BPE that has scores in place of merges.
  bool merges_by_score = false;
  /// These count, and not the JSON's.
  std::vector<AddedToken> added_tokens;

  /// A document with this model, no tokens and no other stage.
  static Document of(const nlohmann::json& model);

  /// Whether this is a tokenizer at all, rather than some other JSON file.
  bool has_model() const;
  void require_model() const;
  void add_scored(std::string_view token, std::int64_t id, double score);
};

/// `source` names the text in errors.
Document parse_document(std::string_view text, std::string_view source);
Document read_document(const std::filesystem::path& path);
/// Parses an object of tokens and their ids, as in vocab.json.
Vocabulary parse_vocabulary(std::string_view text, std::string_view source);
/// An object with a token's `content` and flags.
AddedToken read_added_token(const Field& entry);

/// The text of a tokenizer.json, for a model whose vocabulary is an object.
std::string format_document(const Document& document);

}  // namespace wick::tokenization
