#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/text.h"

namespace wick::tokenization {

/// Cuts the words of a text into smaller ones, and may respell them.
using PreTokenizer = std::function<void(Text&, Words&, Matcher&)>;

/// What becomes of the matches that a text is split at.
enum class Delimiter { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

/// Which words get a space marker in front, if they have none.
enum class PrependScheme { kAlways, kFirst, kNever };

struct MetaspaceOptions {
  char32_t replacement = U'▁';
  PrependScheme prepend_scheme = PrependScheme::kAlways;
  bool split = true;
};

namespace pre_tokenizers {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kKimiPattern =
    R"([\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// With `invert`, the delimiters are the stretches between the matches.
PreTokenizer split(Pattern pattern, Delimiter delimiter, bool invert = false);
PreTokenizer split_at_chars(std::function<bool(char32_t)> is_delimiter, Delimiter delimiter);
PreTokenizer fixed_length(std::size_t chars);
/// Keeps runs of word characters and runs of other visible characters.
PreTokenizer whitespace();
std::vector<PreTokenizer> bert();
std::vector<PreTokenizer> byte_level(bool add_prefix_space, bool use_regex);
std::vector<PreTokenizer> metaspace(const MetaspaceOptions& options);

}  // namespace pre_tokenizers
}  // namespace wick::tokenization
