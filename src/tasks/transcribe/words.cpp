#include "tasks/transcribe/words.h"

#include <algorithm>
#include <array>

#include "io/ascii.h"

namespace wick {
namespace {

// These lists are OpenAI's.
constexpr auto kUnspacedLanguages =
    std::to_array<std::string_view>({"ja", "lo", "my", "th", "yue", "zh"});
constexpr std::string_view kOpeningMarks = "\"'“¡¿([{-";
constexpr std::string_view kClosingMarks = "\"'.。,，!！?？:：”)]}、";

bool continues_word(std::string_view word, std::string_view next, bool is_spaced) {
  const auto npos = std::string_view::npos;
  if (word.starts_with(' ') && kOpeningMarks.find(ascii::trim(word)) != npos) return true;
  return is_spaced ? !next.starts_with(' ') : kClosingMarks.find(next) != npos;
}

}  // namespace

std::vector<WordSpan> split_words(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                                  std::string_view language) {
  constexpr std::string_view kPartOfACharacter = "\uFFFD";
  const bool is_spaced = std::ranges::count(kUnspacedLanguages, language) == 0;
  std::vector<WordSpan> words;
  for (std::size_t first = 0, end = 1; end <= tokens.size(); ++end) {
    const std::string text = tokenizer.decode(tokens.subspan(first, end - first));
    if (text.ends_with(kPartOfACharacter) && end < tokens.size()) continue;
    if (words.empty() || !continues_word(words.back().text, text, is_spaced)) {
      words.push_back({.first = first});
    }
    words.back().text += text;
    first = words.back().end = end;
  }
  for (WordSpan& word : words) word.text = std::string(ascii::trim(word.text));
  std::erase_if(words, [](const WordSpan& word) { return word.text.empty(); });
  return words;
}

}  // namespace wick
