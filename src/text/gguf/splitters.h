#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/pre_tokenizers.h"

namespace wick::tokenization {

/// One stage in the pre-tokenizer of a byte-level vocabulary.
struct SplitStep {
  enum class Kind { kPattern, kPunctuation, kDigits, kEachDigit, kWordsToBytes, kToBytes };

  Kind kind;
  std::string_view pattern = {};

  bool operator==(const SplitStep&) const = default;
};

/// GGUF does not describe how a byte-level vocabulary cuts text into words. It only gives a name,
/// and this is what the name stands for: the pipeline of the model that it was coined for.
struct Splitter {
  /// wick writes the first.
  std::vector<std::string_view> names;
  std::vector<SplitStep> steps;
  bool ignore_merges = false;
  /// As tiktoken does. The file's merges, one for each token, only approximate that.
  bool merges_by_id = false;
  /// These two hold unless the file says otherwise.
  bool nfc = false;
  bool add_bos = false;

  std::vector<PreTokenizer> pre_tokenizers() const;
};

/// What llama.cpp takes for a file that names none.
inline constexpr std::string_view kDefaultSplitter = "default";

std::span<const Splitter> splitters();
/// Throws if none has this name.
const Splitter& find_splitter(std::string_view name);

}  // namespace wick::tokenization
