#include "text/tokenizer/text.h"

#include "core/fail.h"

namespace wick::tokenization {

void Text::track_origins(std::size_t offset) {
  origins.reserve(bytes.size());
  for_each_char(bytes, [&](Char c) { origins.resize(c.end, {offset + c.begin, offset + c.end}); });
}

Span Text::origin_of(Span span) const {
  if (origins.empty()) return {};
  const std::size_t begin = origins[span.begin].begin;
  return {begin, span.empty() ? begin : std::max(begin, origins[span.end - 1].end)};
}

Text Text::slice(Span span) const {
  const std::size_t size = span.end - span.begin;
  Text part{std::string(span.of(bytes)), std::clamp(head, span.begin, span.end) - span.begin,
            limit * size / bytes.size()};
  if (!origins.empty()) part.origins.assign(origins.data() + span.begin, origins.data() + span.end);
  return part;
}

void Rewriter::write_before_all(std::string_view bytes) {
  write(0, bytes);
  for (Span& origin : result_.origins) origin.end = origin.begin;
}

void Rewriter::copy_origins(Span span) {
  const Span* origins = source_.origins.data();
  result_.origins.insert(result_.origins.end(), origins + span.begin, origins + span.end);
}

void Rewriter::repeat_origin(std::size_t origin) {
  result_.origins.resize(size(), source_.origins[origin]);
}

void fail_overgrown() {
  fail(
      "tokenizer: its rules grow the text past the limit of {} times its size, or {}; check the "
      "Replace rules in tokenizer.json",
      kMaxGrowth, format_bytes(kMaxTextBytes));
}

}  // namespace wick::tokenization
