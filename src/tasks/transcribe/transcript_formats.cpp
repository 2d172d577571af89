#include "tasks/transcribe/transcript_formats.h"

#include <cmath>

#include "core/fail.h"
#include "formats/json.h"

namespace wick {
namespace {

std::string cue_time(double seconds, char point) {
  const std::int64_t total = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", total / 3'600'000, total / 60'000 % 60,
                     total / 1000 % 60, point, total % 1000);
}

/// On one line, and with nothing that a player would take for a time or, in WebVTT, for markup.
std::string cue_text(std::string_view text, bool is_vtt) {
  std::string line;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      line += ' ';
    } else if (is_vtt && (c == '&' || c == '<' || c == '>')) {
      line += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
    } else {
      while (c == '>' && line.ends_with("--")) line.pop_back();
      line += c;
    }
  }
  return line;
}

std::string cue(const Transcript::Segment& segment, bool is_vtt) {
  const char point = is_vtt ? '.' : ',';
  return fmt::format("{} --> {}\n{}\n\n", cue_time(segment.start, point),
                     cue_time(segment.end, point), cue_text(segment.text, is_vtt));
}

std::string to_json(const Transcript& transcript) {
  OrderedJson segments = OrderedJson::array();
  std::vector<TokenId> tokens;
  for (const Transcript::Segment& segment : transcript.segments) {
    tokens.insert(tokens.end(), segment.tokens.begin(), segment.tokens.end());
    segments.push_back({{"id", segments.size()},
                        {"seek", segment.seek},
                        {"start", segment.start},
                        {"end", segment.end},
                        {"text", segment.text},
                        {"tokens", segment.tokens},
                        {"temperature", segment.temperature},
                        {"avg_logprob", segment.avg_logprob},
                        {"compression_ratio", segment.compression_ratio},
                        {"no_speech_prob", segment.no_speech_prob}});
  }
  OrderedJson words = OrderedJson::array();
  for (const Transcript::Word& word : transcript.words) {
    words.push_back({{"word", word.text}, {"start", word.start}, {"end", word.end}});
  }
  const OrderedJson whole = {{"text", transcript.text},
                             {"language", transcript.language},
                             {"duration", transcript.duration},
                             {"segments", segments},
                             {"words", words},
                             {"tokens", tokens}};
  return whole.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace

std::string to_srt(const Transcript& transcript) {
  std::string text;
  for (int number = 1; const Transcript::Segment& segment : transcript.segments) {
    text += fmt::format("{}\n{}", number++, cue(segment, /*is_vtt=*/false));
  }
  return text;
}

std::string to_vtt(const Transcript& transcript) {
  std::string text = "WEBVTT\n\n";
  for (const Transcript::Segment& segment : transcript.segments)
    text += cue(segment, /*is_vtt=*/true);
  return text;
}

std::string format_transcript(const Transcript& transcript, TranscriptFormat format) {
  if (format == TranscriptFormat::srt) return to_srt(transcript);
  if (format == TranscriptFormat::vtt) return to_vtt(transcript);
  if (format == TranscriptFormat::json) return to_json(transcript) + "\n";
  return transcript.text.empty() ? "" : transcript.text + "\n";
}

}  // namespace wick
