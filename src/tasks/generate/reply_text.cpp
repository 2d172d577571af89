#include "tasks/generate/reply_text.h"

#include <algorithm>

#include "text/tokenizer/tokenizer_impl.h"

namespace wick {

ReplyText::ReplyText(const TextFiles& files, std::span<const TokenId> prompt, Options options)
    : splitter_(options.stop.empty() ? Reasoning{} : options.reasoning),
      filter_(options.stop),
      skips_special_tokens_(options.skip_special_tokens),
      marker_tokens_(std::move(options.marker_tokens)) {
  if (!files.has_tokenizer() && options.stop.empty()) return;
  tokenizer_ = files.tokenizer();
  stream_.emplace(*tokenizer_, prompt,
                  DecodeOptions{skips_special_tokens_ && marker_tokens_.empty()});
}

std::string ReplyText::add(Event& event) {
  std::string text = stream_ && !event.is_end_token ? push(event.token) : "";
  if (event.finish) text += finish();
  if (filter_.stopped()) event.finish = FinishReason::stop;
  return text;
}

std::string ReplyText::finish() {
  std::string text = stream_ ? filtered(splitter_.push(stream_->finish())) : "";
  text += filtered(splitter_.finish());
  return text + filter_.finish();
}

std::optional<std::string_view> ReplyText::skipped_spelling(TokenId token) const {
  if (!skips_special_tokens_ || std::ranges::count(marker_tokens_, token) > 0) return std::nullopt;
  const TokenizerImpl& tokenizer = TokenizerImpl::of(*tokenizer_);
  const std::optional<std::string_view> spelling = tokenizer.spelling(token);
  return spelling && tokenizer.added.is_special(*spelling) ? spelling : std::nullopt;
}

std::string ReplyText::push(TokenId token) {
  if (const auto spelling = skipped_spelling(token)) return push_skipped(*spelling);
  return filtered(splitter_.push(stream_->push(token)));
}

std::string ReplyText::push_skipped(std::string_view spelling) {
  const bool may_stop = filter_.spells_out(spelling);
  if (!may_stop && spelling != kThinkTags.open && spelling != kThinkTags.close) return {};
  ReasoningSplitter::Parts parts = splitter_.push(spelling);
  const bool is_in_answer = !parts.answer.empty();
  std::string& last = is_in_answer ? parts.answer : parts.preamble;
  if (last.ends_with(spelling)) last.resize(last.size() - spelling.size());
  const std::string text = filtered(parts);
  return is_in_answer && may_stop ? text + filter_.push_hidden(spelling) : text;
}

std::string ReplyText::filtered(const ReasoningSplitter::Parts& parts) {
  // What the filter withholds of one message has to come before the next one's header.
  const std::string before = parts.preamble.empty() ? "" : filter_.finish() + parts.preamble;
  return before + filter_.push(parts.answer);
}

}  // namespace wick
