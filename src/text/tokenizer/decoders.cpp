#include "text/tokenizer/decoders.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "core/fail.h"

namespace wick::tokenization::decoders {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;

template <typename Stage, typename... Args>
auto starting(Args... args) {
  return [... args = std::move(args)] { return std::make_unique<Stage>(args...); };
}

std::string utf8(char32_t code) {
  std::string text;
  append_utf8(text, code);
  return text;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t i = text.find(from); i != kNotFound; i = text.find(from, i + to.size())) {
    text.replace(i, from.size(), to);
  }
}

/// A stage that looks at one whole token at a time.
class TokenStage : public DecoderStage {
 public:
  void write(std::string_view piece) final { token_ += piece; }

  void end_token() final {
    decode(token_, std::exchange(first_, false));
    token_.clear();
  }

 private:
  virtual void decode(std::string& token, bool first) = 0;

  std::string token_;
  bool first_ = true;
};

/// A stage that gathers bytes from many tokens into one, and holds back a character's first bytes.
class ByteStage : public TokenStage {
 public:
  explicit ByteStage(bool replaces_each_byte) : replaces_each_byte_(replaces_each_byte) {}

  void finish() override { end_run(); }

 protected:
  void add_bytes(std::string_view bytes) {
    in_run_ = true;
    held_ += bytes;
    release(false);
  }

  void end_run() {
    release(true);
    if (std::exchange(in_run_, false)) emit_end();
  }

 private:
  void release(bool all) {
    std::string_view rest = held_;
    while (!rest.empty()) {
      const Utf8Prefix prefix = scan_utf8(rest);
      emit(rest.substr(0, prefix.valid));
      rest.remove_prefix(prefix.valid);
      if (prefix.broken == 0 || (prefix.incomplete && !all)) break;
      emit(kReplacementCharacter);
      rest.remove_prefix(replaces_each_byte_ ? 1 : prefix.broken);
    }
    held_.erase(0, held_.size() - rest.size());
  }

  bool replaces_each_byte_;
  bool in_run_ = false;
  std::string held_;
};

class ByteLevel final : public ByteStage {
 public:
  ByteLevel() : ByteStage(false) {}

  static std::optional<std::string> bytes_of(std::string_view token) {
    std::string bytes;
    bool is_spelled = true;  // An added token may be plain text.
    for_each_char(token, [&](Char c) {
      const int byte = printable_to_byte(c.code);
      is_spelled &= byte >= 0;
      bytes.push_back(static_cast<char>(byte));
    });
    return is_spelled ? std::optional(std::move(bytes)) : std::nullopt;
  }

 private:
  void decode(std::string& token, bool /*first*/) override {
    add_bytes(bytes_of(token).value_or(token));
  }
};

class ByteFallback final : public ByteStage {
 public:
  ByteFallback() : ByteStage(true) {}

  static std::optional<std::string> bytes_of(std::string_view token) {
    if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
    unsigned char byte = 0;
    const char* end = &token[5];
    if (std::from_chars(&token[3], end, byte, 16).ptr != end) return std::nullopt;
    return std::string(1, static_cast<char>(byte));
  }

 private:
  void decode(std::string& token, bool /*first*/) override {
    if (const std::optional<std::string> byte = bytes_of(token)) return add_bytes(*byte);
    end_run();
    emit(token);
    emit_end();
  }
};

class Fuse final : public DecoderStage {
 public:
  void write(std::string_view piece) override { emit(piece); }
  void end_token() override {}
  void finish() override { emit_end(); }
};

class Strip final : public DecoderStage {
 public:
  Strip(std::string content, std::size_t start, std::size_t stop)
      : content_(std::move(content)), start_(start), stop_(stop), to_skip_(start) {}

  void write(std::string_view piece) override {
    for (; to_skip_ > 0 && piece.starts_with(content_); --to_skip_) {
      piece.remove_prefix(content_.size());
    }
    if (piece.empty()) return;
    to_skip_ = 0;
    std::size_t trailing = 0;
    for (; piece.ends_with(content_); ++trailing) piece.remove_suffix(content_.size());
    if (!piece.empty()) release_down_to(0);
    emit(piece);
    held_ += trailing;
    release_down_to(stop_);
  }

  void end_token() override {
    to_skip_ = start_;
    held_ = 0;
    emit_end();
  }

 private:
  void release_down_to(std::size_t count) {
    for (; held_ > count; --held_) emit(content_);
  }

  std::string content_;
  std::size_t start_;
  std::size_t stop_;
  std::size_t to_skip_;
  std::size_t held_ = 0;  // Copies of `content_` that may turn out to end the token.
};

/// Replaces a fixed string, which may arrive in several pieces.
class ReplaceLiteral final : public DecoderStage {
 public:
  ReplaceLiteral(std::string literal, std::string content, std::string content_in_first_token)
      : literal_(std::move(literal)),
        later_content_(std::move(content)),
        content_(std::move(content_in_first_token)) {}

  void write(std::string_view piece) override {
    std::string_view rest = held_ += piece;
    for (std::size_t i = rest.find(literal_); i != kNotFound; i = rest.find(literal_)) {
      emit(rest.substr(0, i));
      emit(content_);
      rest.remove_prefix(i + literal_.size());
    }
    std::size_t open = std::min(rest.size(), literal_.size() - 1);
    while (!literal_.starts_with(rest.substr(rest.size() - open))) --open;
    emit(rest.substr(0, rest.size() - open));
    held_.erase(0, held_.size() - open);
  }

  void end_token() override {
    emit(std::exchange(held_, {}));
    emit_end();
    content_ = later_content_;
  }

 private:
  std::string literal_;
  std::string later_content_;
  std::string content_;
  std::string held_;
};

class ReplaceRegex final : public TokenStage {
 public:
  ReplaceRegex(Pattern pattern, std::string content)
      : pattern_(std::move(pattern)), content_(std::move(content)) {}

 private:
  void decode(std::string& token, bool /*first*/) override {
    // A copy, since a later stage may use the matcher.
    const std::vector<Span> matches = matcher().find_all(pattern_, token);
    std::size_t done = 0;
    for (const Span match : matches) {
      emit(Span{done, match.begin}.of(token));
      emit(content_);
      done = match.end;
    }
    emit(Span{done, token.size()}.of(token));
    emit_end();
  }

  Pattern pattern_;
  std::string content_;
};

class WordPiece final : public TokenStage {
 public:
  WordPiece(std::string prefix, bool cleanup) : prefix_(std::move(prefix)), cleanup_(cleanup) {}

 private:
  void decode(std::string& token, bool first) override {
    static constexpr std::array<std::array<std::string_view, 2>, 11> kCleanups = {{
        {" .", "."},
        {" ?", "?"},
        {" !", "!"},
        {" ,", ","},
        {" ' ", "'"},
        {" n't", "n't"},
        {" 'm", "'m"},
        {" do not", " don't"},
        {" 's", "'s"},
        {" 've", "'ve"},
        {" 're", "'re"},
    }};
    if (!first) token = token.starts_with(prefix_) ? token.substr(prefix_.size()) : ' ' + token;
    if (cleanup_) {
      for (const auto& [from, to] : kCleanups) replace_all(token, from, to);
    }
    emit(token);
    emit_end();
  }

  std::string prefix_;
  bool cleanup_;
};

/// The last token's suffix gives no space, so each token's end waits for the next token.
class EndOfWord final : public TokenStage {
 public:
  explicit EndOfWord(std::string suffix) : suffix_(std::move(suffix)) {}

  void finish() override { release(""); }

 private:
  void decode(std::string& token, bool /*first*/) override {
    release(" ");
    const std::size_t certain = std::min(token.find(suffix_), token.size());
    emit(Span{0, certain}.of(token));
    held_ = token.substr(certain);
  }

  void release(std::string_view space) {
    if (!held_) return;
    replace_all(*held_, suffix_, space);
    emit(*held_);
    emit_end();
    held_.reset();
  }

  std::string suffix_;
  std::optional<std::string> held_;
};

class Spaces final : public TokenStage {
  void decode(std::string& token, bool first) override {
    emit(first ? "" : " ");
    emit(token);
    emit_end();
  }
};

}  // namespace

Decoder byte_level() {
  return {.start = starting<ByteLevel>(),
          .fuses = true,
          .needs_whole_tokens = true,
          .bytes_of = ByteLevel::bytes_of};
}

Decoder byte_fallback() {
  return {.start = starting<ByteFallback>(),
          .needs_whole_tokens = true,
          .bytes_of = ByteFallback::bytes_of};
}

Decoder fuse() { return {.start = starting<Fuse>(), .fuses = true}; }

Decoder strip(char32_t content, std::size_t start, std::size_t stop) {
  return {.start = starting<Strip>(utf8(content), start, stop)};
}

Decoder replace(Pattern pattern, std::string content) {
  if (pattern.is_literal()) {
    return {.start = starting<ReplaceLiteral>(pattern.source(), content, content)};
  }
  return {.start = starting<ReplaceRegex>(std::move(pattern), std::move(content)),
          .needs_whole_tokens = true};
}

Decoder metaspace(const MetaspaceOptions& options) {
  const char* in_first_token = options.prepend_scheme == PrependScheme::kNever ? " " : "";
  return {.start = starting<ReplaceLiteral>(utf8(options.replacement), " ", in_first_token)};
}

Decoder word_piece(std::string prefix, bool cleanup) {
  return {.start = starting<WordPiece>(std::move(prefix), cleanup), .needs_whole_tokens = true};
}

Decoder end_of_word(std::string suffix) {
  if (suffix.empty()) fail("a BPEDecoder with an empty suffix is not supported");
  return {.start = starting<EndOfWord>(std::move(suffix)), .needs_whole_tokens = true};
}

Decoder spaces() { return {.start = starting<Spaces>(), .needs_whole_tokens = true}; }

}  // namespace wick::tokenization::decoders
