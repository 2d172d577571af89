#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary_files.h"

namespace wick::tokenization {

/// One of transformers' tokenizer classes. It supplies special tokens that no file names, and sets
/// some stages from tokenizer_config.json, whatever tokenizer.json says of them.
struct TokenizerClass {
  enum class Model { kAny, kWordPiece, kByteLevel, kByteFallback, kUnigram };

  std::vector<std::string_view> names;
  /// The values of `model_type` that have this class unless their files name one.
  std::vector<std::string_view> model_types;
  Model model = Model::kAny;
  /// By role, such as "bos_token".
  std::map<std::string, std::string> tokens;
  /// Its special tokens that have no role, unless the files list others.
  std::vector<std::string> extra_tokens;
  /// Is called once the document has all its added tokens.
  void (*set_stages)(Document&, const Settings&, const TokenizerClass&) = nullptr;

  /// Whether the document has the kind of model that this class is made for.
  bool fits(const Document& document) const;
};

/// The class that AutoTokenizer takes, given the one that the files declare, which may be none.
/// Empty for the general class, which has no settings of its own.
std::string choose_class_name(std::string_view declared, std::string_view model_type);

/// The class with this name, or null.
const TokenizerClass* find_class(std::string_view name);
/// The class for a file that comes with none. It leaves a tokenizer.json as it is.
const TokenizerClass& usual_class(VocabularyFormat format);
/// The one that the settings name, or else the usual one.
const TokenizerClass& class_of(const Settings& settings);

}  // namespace wick::tokenization
