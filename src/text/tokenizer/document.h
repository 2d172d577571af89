#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "text/tokenizer/merges.h"
#include "text/tokenizer/vocabulary.h"

namespace wick::tokenization {

/// A parsed tokenizer.json. `model.vocab` and `model.merges` are nearly all of the file, so they go
/// straight into their tables, and are empty in the JSON that is kept.
struct Document {
  std::shared_ptr<nlohmann::json> json;
  Vocabulary vocabulary;
  std::vector<double> scores;
  MergeList merges;

  /// Whether this is a tokenizer at all, rather than some other JSON file.
  bool has_model() const;
};

/// `source` names the text in errors.
Document parse_document(std::string_view text, std::string_view source);

}  // namespace wick::tokenization
