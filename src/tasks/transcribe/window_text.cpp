#include "tasks/transcribe/window_text.h"

#include <algorithm>

#include "formats/deflate.h"
#include "io/ascii.h"

namespace wick {
namespace {

/// People repeat themselves too, as in a chorus. So a repetitive text counts only if it could not
/// have been spoken in the time, never ends, or has one segment over and over.
bool seems_stuck(const WindowText& window, std::int64_t text_bytes, std::int64_t samples) {
  constexpr float kMaxCompression = 2.4F;
  constexpr std::int64_t kMaxBytesPerSecond = 25;
  constexpr int kMaxEqualSegments = 4;
  int equal = 0;
  int most_equal = 0;
  for (std::size_t i = 0; i < window.pieces.size(); ++i) {
    equal = i > 0 && window.pieces[i].tokens == window.pieces[i - 1].tokens ? equal + 1 : 1;
    most_equal = std::max(most_equal, equal);
  }
  const bool is_too_fast = text_bytes * whisper::kSampleRate > kMaxBytesPerSecond * samples;
  return window.compression_ratio > kMaxCompression &&
         (is_too_fast || !window.draft.has_ended || most_equal > kMaxEqualSegments);
}

/// The model's times stray by up to a second, which would cut a word. So the window ends with the
/// last piece that ends near a pause, and in that pause. Nothing changes if no piece does so late
/// enough.
void end_in_pause(std::vector<WindowText::Piece>& pieces, const Loudness& window) {
  constexpr std::int64_t kReach = whisper::kSampleRate;
  const std::vector<Pause> pauses = window.pauses();
  for (auto piece = pieces.rbegin(); piece != pieces.rend() && !pauses.empty(); ++piece) {
    const auto within = [&](const Pause& pause) {
      return std::clamp(piece->end, pause.start, pause.end);
    };
    const auto distance = [&](const Pause& pause) { return std::abs(within(pause) - piece->end); };
    const Pause& nearest = *std::ranges::min_element(pauses, {}, distance);
    const std::int64_t end = within(nearest);
    if (distance(nearest) > kReach || end <= piece->start || end < window.size() / 4) continue;
    piece->end = end;
    pieces.erase(piece.base(), pieces.end());
    return;
  }
}

}  // namespace

WindowText::WindowText(Draft written, const SpeechTokens& tokens, std::int64_t window_samples)
    : draft(std::move(written)) {
  Piece open{.end = window_samples};
  for (std::size_t i = 0; i < draft.tokens.size(); ++i) {
    const TokenId token = draft.tokens[i];
    announces_more = tokens.is_timestamp(token) && open.tokens.empty();
    if (!tokens.is_timestamp(token)) {
      open.tokens.push_back(token);
      continue;
    }
    const std::int64_t time =
        std::min(tokens.tick_of(token) * whisper::kSamplesPerTick, window_samples);
    if (!open.tokens.empty()) {
      pieces.push_back({open.start, time, std::move(open.tokens), true, open.first_token});
    }
    open = {.start = time, .end = window_samples, .first_token = i + 1};
  }
  if (!open.tokens.empty()) pieces.push_back(std::move(open));
  std::string written_text;
  for (const Piece& piece : pieces) written_text += tokens.tokenizer.decode(piece.tokens);
  const std::string_view text = ascii::trim(written_text);
  compression_ratio =
      static_cast<float>(text.size()) / static_cast<float>(zip::compress(text).size());
  is_looping = seems_stuck(*this, std::ssize(text), window_samples);
}

std::int64_t WindowText::settle(const Loudness& window, bool is_last) {
  const std::int64_t window_samples = window.size();
  // A window always moves on by this much, and a segment that ends so near its edge may go on.
  constexpr std::int64_t kSecond = whisper::kSampleRate;
  if (is_last && !announces_more && draft.has_ended) return window_samples;
  if (pieces.empty()) return window_samples;

  const Piece& last = pieces.back();
  const bool may_be_cut =
      !last.is_closed || (!is_last && !announces_more && last.end > window_samples - kSecond);
  if (may_be_cut && pieces.size() > 1 && pieces[pieces.size() - 2].end >= kSecond) {
    pieces.pop_back();
  } else if (may_be_cut && last.start >= 2 * kSecond) {
    const std::int64_t start = last.start - kSecond;
    pieces.pop_back();
    return start;
  }
  if (!is_last) end_in_pause(pieces, window);
  const std::int64_t end = pieces.back().end;
  return is_last && end > window_samples - kSecond / 2
             ? window_samples
             : std::clamp(end, std::min(kSecond, window_samples), window_samples);
}

}  // namespace wick
