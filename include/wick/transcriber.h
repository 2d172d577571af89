#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wick/device.h"
#include "wick/dtype.h"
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
  /// The code of the spoken language, such as "de". Empty means that it is detected.
  std::string language;
  /// Writes English, whatever is spoken.
  bool translate = false;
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
};

struct Transcript {
  struct Segment {
    /// In seconds.
    double start = 0;
    double end = 0;
    std::string text;
    /// Of the text alone.
    std::vector<TokenId> tokens;
    /// These three hold for all the segments that were written in one go.
    float avg_logprob = 0;
    float no_speech_prob = 0;
    float temperature = 0;
  };

  std::string text;
  /// Empty if it was neither given nor heard.
  std::string language;
  /// In seconds.
  double duration = 0;
  std::vector<Segment> segments;
};

/// Subtitles, in SubRip's format and in WebVTT.
WICK_API std::string to_srt(const Transcript& transcript);
WICK_API std::string to_vtt(const Transcript& transcript);

/// A Whisper model, loaded and ready. Calls from several threads take turns.
class WICK_API Transcriber {
 public:
  /// `model` is a hub id, a folder or a weight file.
  explicit Transcriber(std::string_view model, const TranscriberOptions& options = {});
  ~Transcriber();
  Transcriber(Transcriber&&) noexcept;
  Transcriber& operator=(Transcriber&&) noexcept;

  /// WAV, FLAC, Ogg or MP3, at any rate, with any channels, and of any length.
  Transcript transcribe(const std::filesystem::path& file, const TranscribeOptions& options = {});
  /// One channel, between -1 and 1.
  Transcript transcribe(std::span<const float> samples, int sample_rate,
                        const TranscribeOptions& options = {});

 private:
  std::unique_ptr<class SpeechModel> model_;
};

}  // namespace wick
