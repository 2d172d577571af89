#include "engine/reply_text.h"

namespace wick {

ReplyText::ReplyText(const TextFiles& files, std::span<const TokenId> prompt,
                     std::vector<std::string> stop, const DecodeOptions& options)
    : stream_(files.has_tokenizer() || !stop.empty()
                  ? std::optional(DecodeStream(files.tokenizer(), prompt, options))
                  : std::nullopt),
      filter_(std::move(stop)) {}

std::string ReplyText::add(Event& event) {
  std::string text = stream_ && !event.is_end_token ? filter_.push(stream_->push(event.token)) : "";
  if (event.finish) text += finish();
  if (filter_.stopped()) event.finish = FinishReason::stop;
  return text;
}

std::string ReplyText::finish() {
  const std::string text = stream_ ? filter_.push(stream_->finish()) : "";
  return text + filter_.finish();
}

}  // namespace wick
