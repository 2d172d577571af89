#include "wick/tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "text/tokenizer/tokenizer_impl.h"

namespace wick {

using namespace tokenization;

namespace {

void check_input(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    fail("tokenizer: the text is longer than the limit of {}; encode it in parts",
         format_bytes(kMaxTextBytes));
  }
  if (const std::size_t valid = scan_utf8(text).valid; valid < text.size()) {
    fail("tokenizer: the text is not valid UTF-8 at byte {} (0x{:02X}); convert it to UTF-8", valid,
         static_cast<unsigned char>(text[valid]));
  }
}

void cut_normalized(const TokenizerImpl& tokenizer, Text whole, const AddedTokens::Filter& admits,
                    Matcher& matcher, TokenizerImpl::Parts& parts) {
  for (const auto& [span, id] : tokenizer.added.split(whole.bytes, true, admits)) {
    if (id != kNone) {
      parts.on_added_token(id, span.of(whole.bytes), whole.origin_of(span));
      continue;
    }
    const bool is_whole = span.end - span.begin == whole.bytes.size();
    Text text = is_whole ? std::exchange(whole, {}) : whole.slice(span);
    Words words = {{0, text.bytes.size()}};
    for (const PreTokenizer& stage : tokenizer.pipeline.pre_tokenizers) stage(text, words, matcher);
    parts.on_words(text, words);
  }
}

class IdWriter final : public TokenizerImpl::Parts {
 public:
  IdWriter(const Model& model, std::vector<TokenId>& ids) : model_(model), ids_(ids) {}

  void on_added_token(TokenId id, std::string_view /*match*/, Span /*origin*/) override {
    ids_.push_back(id);
  }

  void on_words(const Text& text, const Words& words) override {
    model_.encode(text.bytes, words, ids_);
  }

 private:
  const Model& model_;
  std::vector<TokenId>& ids_;
};

}  // namespace

TokenizerImpl::TokenizerImpl(Pipeline parts)
    : pipeline(std::move(parts)),
      added(std::move(pipeline.added_tokens), vocabulary(), pipeline.normalizers),
      markers(pipeline.post_processor.markers()) {}

Tokenizer TokenizerImpl::make(Pipeline parts) {
  return Tokenizer(std::make_shared<const TokenizerImpl>(std::move(parts)));
}

std::optional<std::string_view> TokenizerImpl::spelling(TokenId id) const {
  const std::optional<std::string_view> token = added.spelling(id);
  return !token && vocabulary().contains(id) ? vocabulary().token(id) : token;
}

void TokenizerImpl::cut(std::string_view input, bool tracks_origins, Parts& parts) const {
  check_input(input);
  Matcher matcher;
  const auto normalized = [&](Span span, bool with_origins) {
    Text text = Text::from_input(span.of(input), span.begin == 0);
    if (with_origins) text.track_origins(span.begin);
    normalize(pipeline.normalizers, text, matcher);
    return text;
  };
  const auto is_split = [&](TokenId id) {
    return pipeline.splits_special_tokens && added.token(id)->special;
  };
  const auto admits_raw = [&](TokenId id, Span match) {
    return parts.guards(id) ? parts.admits(id, match) : !is_split(id);
  };
  for (const AddedTokens::Segment& segment : added.split(input, false, admits_raw)) {
    if (segment.id != kNone) {
      parts.on_added_token(segment.id, segment.span.of(input), segment.span);
      continue;
    }
    std::optional<Text> tracked;  // Few texts need this, and it is slow.
    const auto admits = [&](TokenId id, Span match) {
      if (!parts.guards(id)) return !is_split(id);
      if (!tracked) tracked = normalized(segment.span, true);
      return parts.admits(id, tracked->origin_of(match));
    };
    cut_normalized(*this, normalized(segment.span, tracks_origins), admits, matcher, parts);
  }
}

void TokenizerImpl::decode(std::span<const TokenId> ids, const DecodeOptions& options,
                           Decoding& out) const {
  for (const TokenId id : ids) {
    const std::optional<std::string_view> token = spelling(id);
    if (token && !(options.skip_special_tokens && added.is_special(*token))) out.push(*token);
  }
}

Tokenizer tokenization::make_tokenizer(Pipeline pipeline) {
  return TokenizerImpl::make(std::move(pipeline));
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const Markers none;
  const Markers& markers = options.add_special_tokens ? impl_->markers : none;
  std::vector<TokenId> ids = markers.before;
  IdWriter writer(*impl_->pipeline.model, ids);
  impl_->cut(text, false, writer);
  ids.insert(ids.end(), markers.after.begin(), markers.after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, const DecodeOptions& options) const {
  Decoding decoding(impl_->pipeline.decoders);
  impl_->decode(ids, options, decoding);
  decoding.finish();
  return decoding.take();
}

std::int64_t Tokenizer::vocab_size() const {
  return std::max(impl_->vocabulary().end_id(), impl_->added.end_id());
}

std::optional<TokenId> Tokenizer::token_to_id(std::string_view token) const {
  TokenId id = impl_->added.find(token);
  if (id == kNone) id = impl_->vocabulary().find(token);
  return id != kNone ? std::optional(id) : std::nullopt;
}

struct DecodeStream::State {
  std::shared_ptr<const TokenizerImpl> tokenizer;
  DecodeOptions options;
  Decoding decoding;

  State(std::shared_ptr<const TokenizerImpl> impl, const DecodeOptions& decode_options)
      : tokenizer(std::move(impl)),
        options(decode_options),
        decoding(tokenizer->pipeline.decoders) {}

  std::string push(std::span<const TokenId> ids) {
    tokenizer->decode(ids, options, decoding);
    return decoding.take();
  }
};

DecodeStream::DecodeStream(Tokenizer tokenizer, std::span<const TokenId> context,
                           const DecodeOptions& options)
    : state_(std::make_unique<State>(std::move(tokenizer.impl_), options)) {
  state_->push(context);
}

DecodeStream::DecodeStream(DecodeStream&&) noexcept = default;
DecodeStream& DecodeStream::operator=(DecodeStream&&) noexcept = default;
DecodeStream::~DecodeStream() = default;

std::string DecodeStream::push(TokenId id) { return state_->push({&id, 1}); }

std::string DecodeStream::finish() {
  state_->decoding.finish();
  return state_->decoding.take();
}

}  // namespace wick
