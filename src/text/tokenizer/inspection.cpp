#include "text/tokenizer/inspection.h"

#include <algorithm>

#include "text/tokenizer/tokenizer_impl.h"

namespace wick {
namespace {

using namespace tokenization;

/// Collects the tokens of a text, and where each stems from.
class Locator final : public TokenizerImpl::Parts {
 public:
  Locator(const TokenizerImpl& tokenizer, std::string_view input, std::vector<LocatedToken>& out)
      : tokenizer_(tokenizer), input_(input), out_(out), first_(out.size()) {}

  void on_added_token(TokenId id, std::string_view match, Span origin) override {
    add(id, match, origin);
  }

  void on_words(const Text& text, const Words& words) override {
    for (const Span word : words) {
      for (const auto& [id, span] : tokenizer_.pipeline.model->locate(word.of(text.bytes))) {
        const std::size_t end = std::min(word.begin + span.end, word.end);
        const std::size_t begin = std::min(word.begin + span.begin, word.end - 1);
        add(id, tokenizer_.vocabulary().token(id), text.origin_of({begin, end}));
      }
    }
  }

 private:
  static bool is_space(char32_t code) {
    return code == byte_to_printable(' ') || is_whitespace(code);
  }

  void add(TokenId id, std::string_view token, Span origin) {
    for (const OffsetTrim trim : tokenizer_.pipeline.post_processor.trims) {
      origin = trimmed(origin, token, trim);
    }
    out_.push_back({id, std::string(tokenizer_.spelling(id).value_or("")),
                    std::pair(origin.begin, origin.end)});
  }

  /// Gives up one character of `origin` for each space at an end of `token`.
  Span trimmed(Span origin, std::string_view token, OffsetTrim trim) const {
    std::size_t leading = 0, trailing = 0, seen = 0;
    for_each_char(token, [&](Char c) {
      const bool space = is_space(c.code);
      if (seen++ == leading && space) ++leading;
      trailing = space ? trailing + 1 : 0;
    });
    const bool is_first = out_.size() == first_ || origin.begin == 0;
    if (trim.spares_prefix_space && is_first && leading == 1) leading = 0;
    for (; leading > 0 && !origin.empty(); --leading) {
      origin.begin = char_at(input_, origin.begin).end;
    }
    if (trailing == 0) return origin;
    std::size_t end = origin.end;
    for (; trailing > 0 && end > 0; --trailing) end = char_before(input_, end).begin;
    return {origin.begin, trailing == 0 ? std::max(end, origin.begin) : origin.end};
  }

  const TokenizerImpl& tokenizer_;
  std::string_view input_;
  std::vector<LocatedToken>& out_;
  std::size_t first_;
};

/// The bytes of a token that holds only part of a character, which decoding would replace.
std::optional<std::string> broken_bytes(const std::vector<Decoder>& decoders,
                                        std::string_view token) {
  const auto decoder =
      std::ranges::find_if(decoders, [](const Decoder& d) { return d.bytes_of != nullptr; });
  if (decoder == decoders.end()) return std::nullopt;
  std::optional<std::string> bytes = decoder->bytes_of(token);
  return bytes && !is_utf8(*bytes) ? bytes : std::nullopt;
}

}  // namespace

std::vector<LocatedToken> locate_tokens(const Tokenizer& tokenizer, std::string_view text,
                                        const EncodeOptions& options) {
  const TokenizerImpl& impl = TokenizerImpl::of(tokenizer);
  std::vector<LocatedToken> tokens;
  const auto add_markers = [&](const std::vector<TokenId>& ids) {
    if (!options.add_special_tokens) return;
    for (const TokenId id : ids)
      tokens.push_back({id, std::string(impl.spelling(id).value_or(""))});
  };
  add_markers(impl.markers.before);
  Locator locator(impl, text, tokens);
  impl.cut(text, true, locator);
  add_markers(impl.markers.after);
  return tokens;
}

std::vector<TokenBytes> token_bytes(const Tokenizer& tokenizer) {
  const TokenizerImpl& impl = TokenizerImpl::of(tokenizer);
  // Decoders treat the ends of a text specially, so each token is decoded between two others.
  constexpr std::string_view kNeighbour = "a";
  Decoding decoding(impl.pipeline.decoders);
  const auto decode = [&](std::string_view token) {
    decoding.push(token);
    return decoding.take();
  };
  decode(kNeighbour);
  const std::string neighbour = decode(kNeighbour);

  std::vector<TokenBytes> tokens(tokenizer.vocab_size());
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    const std::optional<std::string_view> token = impl.spelling(id);
    if (!token) continue;
    auto& [bytes, special] = tokens[id];
    special = impl.added.is_special(*token);
    if (std::optional<std::string> broken = broken_bytes(impl.pipeline.decoders, *token)) {
      bytes = std::move(*broken);
      continue;
    }
    bytes = decode(*token);
    bytes += decode(kNeighbour);
    if (bytes.ends_with(neighbour)) bytes.resize(bytes.size() - neighbour.size());
  }
  return tokens;
}

}  // namespace wick
