#include <algorithm>

#include "core/interrupt.h"
#include "core/noise.h"
#include "io/ascii.h"
#include "tasks/transcribe/loudness.h"
#include "tasks/transcribe/speech_model.h"
#include "tasks/transcribe/window_text.h"
#include "tasks/transcribe/words.h"
#include "wick/autograd.h"

namespace wick {
namespace {

// The thresholds are OpenAI's.
constexpr float kUnsureLogprob = -1;
constexpr float kLikelyNoSpeech = 0.6F;

double seconds_of(std::int64_t samples) {
  return static_cast<double>(samples) / whisper::kSampleRate;
}

bool is_poor(const WindowText& text) {
  return text.is_looping || text.draft.avg_logprob < kUnsureLogprob;
}

constexpr float kHalfClear = 0.5F;

/// What the model makes of a window before it writes a word.
struct Impression {
  float no_speech = 0;
  std::string likeliest_language;
  /// That language's share of the probability of all. A model with one language has no view.
  float clarity = kHalfClear;
};

/// OpenAI's rule asks for a poor text too, but text made up for music soon repeats itself, and is
/// then likely. So the less the model heard a voice, the surer it must be of each new word.
bool is_invented(const WindowText& text, const Impression& impression) {
  constexpr float kCertainSpeech = 0.05F;
  constexpr float kDoubtfulSpeech = 0.4F;
  constexpr float kClearLanguage = 0.8F;
  constexpr float kSureLogprob = -0.5F;
  constexpr float kGuessedLogprob = -1.5F;
  const float logprob = text.draft.first_use_logprob;
  const bool is_unclear = impression.clarity < kHalfClear;
  if (impression.no_speech <= (is_unclear ? kCertainSpeech : kDoubtfulSpeech)) return false;
  if (impression.no_speech <= kLikelyNoSpeech) return logprob < kGuessedLogprob;
  return is_poor(text) ||
         logprob < (impression.clarity > kClearLanguage ? kUnsureLogprob : kSureLogprob);
}

}  // namespace

/// Slides a window over one recording. Each starts where the last one's complete segments end, so
/// no word is cut in two, and none is heard twice.
class SpeechModel::Transcription {
 public:
  Transcription(SpeechModel& model, AudioStream audio, const TranscribeOptions& options)
      : model_(model),
        tokens_(model.recipe_.tokens),
        options_(options),
        audio_(std::move(audio)),
        context_(read_context()),
        language_(tokens_.language_for(options)) {
    transcript_.language = language_;
  }

  Transcript run() && {
    fill_window();
    timestamps_ = options_.timestamps || options_.word_timestamps || !is_last_window();
    while (!samples_.empty()) {
      poll_interrupt();
      report_progress(std::max(audio_.seconds(), seconds_of(start_ + std::ssize(samples_))));
      const std::int64_t done = transcribe_window();
      model_.files_.check();
      samples_.erase(samples_.begin(), samples_.begin() + done);
      start_ += done;
      fill_window();
    }
    transcript_.duration = seconds_of(start_);
    std::vector<TokenId> tokens;
    for (const Transcript::Segment& segment : transcript_.segments) {
      tokens.insert(tokens.end(), segment.tokens.begin(), segment.tokens.end());
    }
    transcript_.text = ascii::trim(tokens_.tokenizer.decode(tokens));
    report_progress(transcript_.duration);
    if (const std::string damage = audio_.damage(); !damage.empty()) {
      throw DamagedAudio(damage, std::move(transcript_));
    }
    return std::move(transcript_);
  }

 private:
  /// The user's prompt, or its end if it would take more than half of the decoder's room.
  std::vector<TokenId> read_context() const {
    const std::string_view prompt = ascii::trim(options_.prompt);
    if (prompt.empty()) return {};
    std::vector<TokenId> ids =
        tokens_.tokenizer.encode(" " + std::string(prompt), {.add_special_tokens = false});
    std::erase_if(ids, [&](TokenId id) { return id >= tokens_.end; });
    ids.erase(ids.begin(),
              ids.end() - std::min(std::ssize(ids), model_.recipe_.config.context / 2 - 1));
    ids.insert(ids.begin(), tokens_.previous_text);
    return ids;
  }

  /// One sample more than a window shows whether that is the last.
  void fill_window() {
    const std::size_t kept = samples_.size();
    samples_.resize(whisper::kWindowSamples + 1);
    samples_.resize(kept + audio_.read(std::span(samples_).subspan(kept)));
  }

  bool is_last_window() const { return std::ssize(samples_) <= whisper::kWindowSamples; }

  void report_progress(double total) const {
    if (options_.on_progress) options_.on_progress(seconds_of(start_), total);
  }

  /// Says how many samples are dealt with.
  std::int64_t transcribe_window() {
    const std::int64_t size = std::min(std::ssize(samples_), whisper::kWindowSamples);
    const std::span<const float> window = std::span(samples_).first(size);
    const Loudness loudness(window);
    if (loudness.holds_no_speech()) return size;
    // The model places the first word within the first second, whenever it comes.
    const std::int64_t silence = timestamps_ ? loudness.silence_from(0) : 0;
    if (silence > whisper::kSampleRate) return silence - whisper::kSampleRate / 5;

    const SpeechEngine::Window heard(model_.engine_, {window.begin(), window.end()});
    const Impression impression = impression_after(heard, context_);
    // Until something has been said, a guess may have come from music or noise.
    if (transcript_.language.empty()) {
      language_ = (context_.empty() ? impression : impression_after(heard, {})).likeliest_language;
    }
    WindowText text = write_with_fallback(heard, size, impression);
    // A few words at the end of much music do not sway the model, so the end is heard again.
    constexpr std::int64_t kHeardAgain = 4 * whisper::kSampleRate;
    if (is_invented(text, impression)) return is_last_window() ? size : size - kHeardAgain;

    const std::int64_t done = timestamps_ ? text.settle(loudness, is_last_window()) : size;
    std::erase_if(text.pieces, [&](const WindowText::Piece& piece) {
      return loudness.holds_no_speech(piece.start);
    });
    if (options_.word_timestamps && !text.pieces.empty()) add_words(heard, text, size, done);
    for (WindowText::Piece& piece : text.pieces) {
      add_segment(std::move(piece), text, impression.no_speech);
    }
    return done;
  }

  std::vector<TokenId> make_prompt() const {
    std::vector<TokenId> prompt = context_;
    prompt.push_back(tokens_.start);
    if (tokens_.is_multilingual()) {
      prompt.push_back(tokens_.languages.at(language_));
      prompt.push_back(tokens_.task_for(options_));
    }
    if (!timestamps_) prompt.push_back(tokens_.no_timestamps);
    return prompt;
  }

  Impression impression_after(const SpeechEngine::Window& window,
                              std::vector<TokenId> context) const {
    context.push_back(tokens_.start);
    const std::vector<float> probabilities = window.probabilities_after(std::move(context));
    Impression impression{.no_speech = probabilities[tokens_.no_speech]};
    float highest = -1;
    float total = 0;
    for (const auto& [code, token] : tokens_.languages) {
      total += probabilities[token];
      if (probabilities[token] <= highest) continue;
      highest = probabilities[token];
      impression.likeliest_language = code;
    }
    if (total > 0) impression.clarity = highest / total;
    return impression;
  }

  /// Tries higher temperatures while the text is poor, and keeps the best.
  WindowText write_with_fallback(const SpeechEngine::Window& window, std::int64_t size,
                                 const Impression& impression) {
    const auto write = [&](float temperature) {
      const std::uint64_t seed = noise::stream_key(options_.seed, drafts_++);
      return WindowText(window.write(make_prompt(), timestamps_, temperature, seed), tokens_, size);
    };
    const auto merit = [](const WindowText& text) {
      return std::pair(!text.is_looping, text.draft.avg_logprob);
    };
    WindowText best = write(options_.temperature.value_or(0));
    if (options_.temperature || is_invented(best, impression)) return best;
    for (const float temperature : {0.2F, 0.4F, 0.6F, 0.8F, 1.0F}) {
      if (!is_poor(best)) break;
      if (WindowText other = write(temperature); merit(other) > merit(best))
        best = std::move(other);
    }
    return best;
  }

  void add_segment(WindowText::Piece piece, const WindowText& window, float no_speech) {
    std::string text(ascii::trim(tokens_.tokenizer.decode(piece.tokens)));
    if (text.empty()) return;
    constexpr std::int64_t kFrameSamples = whisper::kWindowSamples / whisper::kFrames;
    transcript_.language = language_;
    transcript_.segments.push_back({.start = seconds_of(start_ + piece.start),
                                    .end = seconds_of(start_ + piece.end),
                                    .text = std::move(text),
                                    .tokens = std::move(piece.tokens),
                                    .avg_logprob = window.draft.avg_logprob,
                                    .no_speech_prob = no_speech,
                                    .temperature = window.draft.temperature,
                                    .compression_ratio = window.compression_ratio,
                                    .seek = start_ / kFrameSamples});
  }

  /// The window has `size` samples, and the next one starts at `done`, which no word may pass.
  void add_words(const SpeechEngine::Window& heard, const WindowText& text, std::int64_t size,
                 std::int64_t done) {
    const std::vector<std::int64_t> starts =
        model_.recipe_.aligner.token_starts(heard, make_prompt(), text.draft, size);
    const bool translates = tokens_.task_for(options_) == tokens_.translate;
    for (const WindowText::Piece& piece : text.pieces) {
      const auto time_of = [&](std::size_t token) {
        return seconds_of(start_ + std::min(starts[piece.first_token + token], done));
      };
      for (WordSpan& word :
           split_words(tokens_.tokenizer, piece.tokens, translates ? "en" : language_)) {
        transcript_.words.push_back({time_of(word.first), time_of(word.end), std::move(word.text)});
      }
    }
  }

  SpeechModel& model_;
  const SpeechTokens& tokens_;
  const TranscribeOptions& options_;
  AudioStream audio_;
  std::vector<TokenId> context_;
  std::string language_;
  /// The window, and where it starts in the recording.
  std::vector<float> samples_;
  std::int64_t start_ = 0;
  bool timestamps_ = false;
  std::uint64_t drafts_ = 0;
  Transcript transcript_;
};

Transcript SpeechModel::transcribe(AudioStream audio, const TranscribeOptions& options) {
  recipe_.check(options);
  const NoGrad inference;
  try {
    files_.check();
    return Transcription(*this, std::move(audio), options).run();
  } catch (const Error&) {
    check_health();
    throw;
  }
}

}  // namespace wick
