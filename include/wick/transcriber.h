#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/error.h"
#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tokenizer.h"

namespace wick {

struct TranscriberOptions {
  HubOptions hub;
  /// Device::open("auto") unless given.
  std::optional<Device> device;
  /// Of the activations. Unless given, what suits the device and the weights.
  std::optional<DType> dtype;
};

struct TranscribeOptions {
  /// The spoken language, such as "de" or "German", or "auto" to detect it. Empty means the
  /// checkpoint's own, if it names one, and else "auto".
  std::string language;
  /// Writes English, whatever is spoken. Unless given, as the checkpoint says, and else false.
  std::optional<bool> translate;
  /// Whether a recording of up to 30 seconds is cut into timed segments too. Longer ones always
  /// are.
  bool timestamps = false;
  /// Text that the speech could follow, which suggests names, spellings and a style.
  std::string prompt;
  /// Unless given: 0, and higher where the model repeats itself or is unsure.
  std::optional<float> temperature;
  std::uint64_t seed = 0;
  /// Called with the seconds that are done, and those of the recording. What it throws ends the
  /// call.
  std::function<void(double done, double seconds)> on_progress;
  /// Times each word too, at the cost of encoding the audio twice. It implies `timestamps`.
  bool word_timestamps = false;
};

struct Transcript {
  struct Segment {
    /// In seconds.
    double start = 0;
    double end = 0;
    std::string text;
    /// Of the text alone.
    std::vector<TokenId> tokens;
    /// The rest hold for all the segments that were written in one go.
    float avg_logprob = 0;
    float no_speech_prob = 0;
    float temperature = 0;
    /// How much zlib shrinks their text.
    float compression_ratio = 0;
    /// Where the model's window started, in hundredths of a second.
    std::int64_t seek = 0;
  };

  struct Word {
    /// In seconds.
    double start = 0;
    double end = 0;
    /// With its punctuation.
    std::string text;
  };

  std::string text;
  /// Empty if it was neither given nor heard.
  std::string language;
  /// In seconds.
  double duration = 0;
  std::vector<Segment> segments;
  /// Empty without `word_timestamps`.
  std::vector<Word> words;
};

/// Some of a file's audio could not be decoded. All the rest was transcribed.
class WICK_API DamagedAudio : public Error {
 public:
  DamagedAudio(const std::string& message, Transcript heard)
      : Error(message), heard_(std::make_shared<const Transcript>(std::move(heard))) {}

  const Transcript& transcript() const { return *heard_; }

 private:
  std::shared_ptr<const Transcript> heard_;
};

/// Subtitles, in SubRip's format and in WebVTT.
WICK_API std::string to_srt(const Transcript& transcript);
WICK_API std::string to_vtt(const Transcript& transcript);

/// A Whisper model, loaded and ready. Calls from several threads are batched.
class WICK_API Transcriber {
 public:
  /// `model` is a hub id, a folder or a weight file.
  explicit Transcriber(std::string_view model, const TranscriberOptions& options = {});
  ~Transcriber();
  Transcriber(Transcriber&&) noexcept;
  Transcriber& operator=(Transcriber&&) noexcept;

  /// WAV, FLAC, Ogg, MP3, M4A, MP4, WebM and the like, at any rate, with any channels, and of any
  /// length. May throw DamagedAudio.
  Transcript transcribe(const std::filesystem::path& file, const TranscribeOptions& options = {});
  /// One channel, between -1 and 1.
  Transcript transcribe(std::span<const float> samples, int sample_rate,
                        const TranscribeOptions& options = {});

 private:
  std::unique_ptr<class SpeechModel> model_;
};

}  // namespace wick
