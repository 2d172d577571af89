#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "io/model_source.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/classes.h"
#include "text/tokenizer/vocabulary_files.h"

namespace wick::tokenization {

/// A model's JSON file, or an empty object in its place.
struct SettingsFile {
  SettingsFile(ModelSource& source, const std::string& name);

  /// A key that is absent or null gives `fallback`.
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key) const;

  std::string origin;
  Json json = Json::object();
};

/// What the files around a model's vocabulary say of its tokenizer, read as transformers reads
/// them.
struct Settings {
  /// `folder` is empty, or ends in a slash.
  explicit Settings(ModelSource& source, const std::string& folder = "");

  /// The tokens that have a role, such as "bos_token": those that the files name, and for other
  /// roles those that `kind` supplies.
  std::map<std::string, AddedToken> named_tokens(const TokenizerClass& kind) const;

  /// tokenizer_config.json.
  SettingsFile config;
  std::optional<VocabularyFile> file;
  /// As the files name it, without "Fast". Empty where the vocabulary's format decides.
  std::string class_name;
  /// The tokens that the files give an id.
  std::map<TokenId, AddedToken> numbered_tokens;
  /// Whether those only fill in for what tokenizer.json lacks.
  bool yields_to_tokenizer_json = false;
  /// By role. A null in a file is kept as nothing, since it takes the class's token away.
  std::map<std::string, std::optional<AddedToken>> stated_tokens;
  /// Special tokens that have no role.
  std::optional<std::vector<AddedToken>> extra_tokens;
};

}  // namespace wick::tokenization
