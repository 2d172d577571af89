#include "text/tokenizer/pre_tokenizers.h"

#include <utility>

namespace wick::tokenization::pre_tokenizers {
namespace {

/// Cuts one word at the matches that it is told of, from left to right.
class Cutter {
 public:
  Cutter(Span word, Delimiter delimiter, bool invert, Words& out)
      : word_(word),
        delimiter_(delimiter),
        invert_(invert),
        out_(out),
        open_{word.begin, word.begin} {}

  /// `match` counts from the start of the word.
  void cut(Span match) {
    if (open_.end < word_.begin + match.begin) advance(word_.begin + match.begin, invert_);
    advance(word_.begin + match.end, !invert_);
  }

  void finish() {
    if (open_.end < word_.end) advance(word_.end, invert_);
    close();
  }

 private:
  void advance(std::size_t end, bool is_delimiter) {
    if (!joins_previous(is_delimiter)) close();
    open_.end = end;
    if (is_delimiter && delimiter_ == Delimiter::kRemoved) open_.begin = end;
    after_delimiter_ = is_delimiter;
  }

  bool joins_previous(bool is_delimiter) const {
    switch (delimiter_) {
      case Delimiter::kMergedWithPrevious: return is_delimiter && !after_delimiter_;
      case Delimiter::kMergedWithNext: return !is_delimiter && after_delimiter_;
      case Delimiter::kContiguous: return is_delimiter == after_delimiter_;
      default: return false;
    }
  }

  void close() {
    if (!open_.empty()) out_.push_back(open_);
    open_.begin = open_.end;
  }

  Span word_;
  Delimiter delimiter_;
  bool invert_;
  Words& out_;
  Span open_;
  bool after_delimiter_ = false;
};

/// `find(word, matcher, cutter)` reports the matches in one word.
template <typename Find>
PreTokenizer cutting(Delimiter delimiter, bool invert, Find find) {
  return [delimiter, invert, find = std::move(find)](Text& text, Words& words, Matcher& matcher) {
    Words result;
    result.reserve(words.size());
    for (const Span word : words) {
      Cutter cutter(word, delimiter, invert, result);
      find(word.of(text.bytes), matcher, cutter);
      cutter.finish();
    }
    words = std::move(result);
  };
}

/// `respell(text, word, out)` writes the new version of one word.
template <typename Respell>
PreTokenizer respelling(Respell respell) {
  return [respell](Text& text, Words& words, Matcher& /*matcher*/) {
    Rewriter out(text);
    for (Span& word : words) {
      const std::size_t begin = out.size();
      respell(text, word, out);
      word = {begin, out.size()};
    }
    text = out.finish();
  };
}

}  // namespace

PreTokenizer split(Pattern pattern, Delimiter delimiter, bool invert) {
  auto find = [pattern = std::move(pattern)](std::string_view word, Matcher& matcher,
                                             Cutter& cutter) {
    for (const Span match : matcher.find_all(pattern, word)) cutter.cut(match);
  };
  return cutting(delimiter, invert, std::move(find));
}

PreTokenizer split_at_chars(std::function<bool(char32_t)> is_delimiter, Delimiter delimiter) {
  auto find = [is_delimiter = std::move(is_delimiter)](std::string_view word, Matcher& /*matcher*/,
                                                       Cutter& cutter) {
    for_each_char(word, [&](Char c) {
      if (is_delimiter(c.code)) cutter.cut({c.begin, c.end});
    });
  };
  return cutting(delimiter, false, std::move(find));
}

PreTokenizer fixed_length(std::size_t chars) {
  const auto find = [chars](std::string_view word, Matcher& /*matcher*/, Cutter& cutter) {
    std::size_t count = 0;
    for_each_char(word, [&](Char c) {
      if (++count != chars) return;
      cutter.cut({c.end, c.end});
      count = 0;
    });
  };
  return cutting(Delimiter::kIsolated, false, find);
}

PreTokenizer whitespace() {
  return split(Pattern::regex(R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)"),
               Delimiter::kRemoved, true);
}

std::vector<PreTokenizer> bert() {
  return {split_at_chars(is_whitespace, Delimiter::kRemoved),
          split_at_chars(is_punctuation, Delimiter::kIsolated)};
}

std::vector<PreTokenizer> byte_level(bool add_prefix_space, bool use_regex) {
  std::vector<PreTokenizer> stages;
  if (add_prefix_space) {
    stages.push_back(respelling([](const Text& text, Span word, Rewriter& out) {
      if (text.bytes[word.begin] != ' ') out.write(word.begin, U' ');
      out.copy(word);
    }));
  }
  if (use_regex) stages.push_back(split(Pattern::regex(kGpt2Pattern), Delimiter::kIsolated));
  stages.push_back(respelling(
      [](const Text& /*text*/, Span word, Rewriter& out) { out.write_printable(word); }));
  return stages;
}

std::vector<PreTokenizer> metaspace(const MetaspaceOptions& options) {
  const char32_t marker = options.replacement;
  const PrependScheme scheme = options.prepend_scheme;
  std::vector<PreTokenizer> stages;
  stages.push_back(respelling([marker, scheme](const Text& text, Span word, Rewriter& out) {
    const bool wants_marker = scheme == PrependScheme::kAlways ||
                              (scheme == PrependScheme::kFirst && word.begin < text.head);
    const char32_t first = char_at(text.bytes, word.begin).code;
    if (wants_marker && first != ' ' && first != marker) out.write(word.begin, marker);
    for_each_char(word.of(text.bytes), [&](Char c) {
      out.write(word.begin + c.begin, c.code == ' ' ? marker : c.code);
    });
  }));
  if (options.split) {
    stages.push_back(split_at_chars([marker](char32_t code) { return code == marker; },
                                    Delimiter::kMergedWithNext));
  }
  return stages;
}

}  // namespace wick::tokenization::pre_tokenizers
