#include "text/tokenizer/normalizers.h"

#include <algorithm>
#include <array>

namespace wick::tokenization {

void normalize(const std::vector<Normalizer>& stages, Text& text, Matcher& matcher) {
  for (const Normalizer& stage : stages) {
    if (text.bytes.empty()) return;
    Rewriter out(text);
    stage(out, matcher);
    text = out.finish();
  }
}

namespace normalizers {
namespace {

template <typename Rewrite>
Normalizer per_char(Rewrite rewrite) {
  return [rewrite](Rewriter& out, Matcher& /*matcher*/) {
    for_each_char(out.source(), [&](Char c) { rewrite(out, c); });
  };
}

Normalizer remove_chars(bool (*unwanted)(char32_t)) {
  return per_char([unwanted](Rewriter& out, Char c) {
    if (!unwanted(c.code)) out.write(c.begin, c.code);
  });
}

/// BERT's own list, which misses the start of Extension E.
bool is_chinese(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 7> kRanges = {{{0x3400, 0x4DBF},
                                                               {0x4E00, 0x9FFF},
                                                               {0xF900, 0xFAFF},
                                                               {0x20000, 0x2A6DF},
                                                               {0x2A700, 0x2B81F},
                                                               {0x2B920, 0x2CEAF},
                                                               {0x2F800, 0x2FA1F}}};
  return code >= kRanges[0][0] &&
         std::ranges::any_of(kRanges, [&](auto r) { return code >= r[0] && code <= r[1]; });
}

void clean_for_bert(Rewriter& out, Char c) {
  const bool is_line_or_tab = c.code == '\t' || c.code == '\n' || c.code == '\r';
  if (c.code == 0xFFFD || (is_control(c.code) && !is_line_or_tab)) return;
  out.write(c.begin, is_whitespace(c.code) ? U' ' : c.code);
}

void isolate_chinese(Rewriter& out, Char c) {
  if (!is_chinese(c.code)) return out.write(c.begin, c.code);
  for (const char32_t code : {U' ', c.code, U' '}) out.write(c.begin, code);
}

}  // namespace

Normalizer lowercase() {
  return per_char([](Rewriter& out, Char c) {
    write_lower_case(c.code, [&](char32_t code) { out.write(c.begin, code); });
  });
}

Normalizer strip(bool left, bool right) {
  return [left, right](Rewriter& out, Matcher& /*matcher*/) {
    const std::string_view text = out.source();
    const std::size_t begin = left ? skip_whitespace(text, 0) : 0;
    out.copy({begin, right ? skip_whitespace_back(text, text.size(), begin) : text.size()});
  };
}

Normalizer strip_accents() { return remove_chars(is_mark); }

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](Rewriter& out, Matcher& /*matcher*/) {
    out.write(0, prefix);
    out.copy({0, out.source().size()});
  };
}

Normalizer replace(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](Rewriter& out,
                                                                      Matcher& matcher) {
    std::size_t done = 0;
    for (const Span match : matcher.find_all(pattern, out.source())) {
      out.copy({done, match.begin});
      if (match.end > 0) {
        out.write(match.end - 1, content);
      } else {
        out.write_before_all(content);
      }
      done = match.end;
    }
    out.copy({done, out.source().size()});
  };
}

Normalizer byte_level() {
  return [](Rewriter& out, Matcher& /*matcher*/) { out.write_printable({0, out.source().size()}); };
}

Normalizer nmt() {
  return per_char([](Rewriter& out, Char c) {
    constexpr std::u32string_view kBlanks =
        U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
    const bool is_dropped =
        (c.code > 0 && c.code < ' ') || c.code == 0x7F || c.code == 0x8F || c.code == 0x9F;
    if (kBlanks.find(c.code) != std::u32string_view::npos) {
      out.write(c.begin, U' ');
    } else if (!is_dropped) {
      out.write(c.begin, c.code);
    }
  });
}

std::vector<Normalizer> bert(const BertOptions& options) {
  std::vector<Normalizer> stages;
  if (options.clean_text) stages.push_back(per_char(clean_for_bert));
  if (options.handle_chinese_chars) stages.push_back(per_char(isolate_chinese));
  if (options.strip_accents) {
    stages.push_back(unicode(Form::kNfd));
    stages.push_back(remove_chars(is_nonspacing_mark));
  }
  if (options.lowercase) stages.push_back(lowercase());
  return stages;
}

}  // namespace normalizers
}  // namespace wick::tokenization
