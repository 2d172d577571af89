#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "io/model_source.h"
#include "text/tokenizer/document.h"

namespace wick::tokenization {

struct Settings;

enum class VocabularyFormat {
  kTokenizerJson,
  kTekken,
  kSentencePiece,
  kTiktoken,
  /// vocab.json and merges.txt.
  kVocabularyAndMerges,
  /// vocab.txt.
  kWordList,
};

struct VocabularyFile {
  VocabularyFormat format;
  std::filesystem::path path;
  /// Only for kVocabularyAndMerges.
  std::filesystem::path merges;
};

/// The file that holds the vocabulary of the model in `folder`, which is empty or ends in a slash.
/// A named file is taken if it is one.
std::optional<VocabularyFile> find_vocabulary(ModelSource& source, const std::string& folder);

/// The settings' file as a tokenizer.json, with the stages that its format implies.
Document read_vocabulary(const Settings& settings);

/// Parses the lines of a tiktoken file: a token in base64, and its rank.
Document parse_tiktoken(std::string_view text);
/// Parses Mistral's tekken.json.
Document parse_tekken(const nlohmann::json& json);

}  // namespace wick::tokenization
