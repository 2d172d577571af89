#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/text.h"

namespace wick::tokenization {

/// Writes a new version of a text.
using Normalizer = std::function<void(Rewriter&, Matcher&)>;

void normalize(const std::vector<Normalizer>& stages, Text& text, Matcher& matcher);

namespace normalizers {

enum class Form { kNfc, kNfd, kNfkc, kNfkd };

struct BertOptions {
  bool clean_text = true;
  bool handle_chinese_chars = true;
  bool strip_accents = true;
  bool lowercase = true;
};

Normalizer unicode(Form form);
Normalizer lowercase();
Normalizer strip(bool left, bool right);
Normalizer strip_accents();
Normalizer prepend(std::string prefix);
Normalizer replace(Pattern pattern, std::string content);
Normalizer byte_level();
Normalizer nmt();
std::vector<Normalizer> bert(const BertOptions& options);
/// `charsmap` is a SentencePiece model's table of replacements, as raw bytes.
Normalizer precompiled(std::string_view charsmap);

}  // namespace normalizers
}  // namespace wick::tokenization
