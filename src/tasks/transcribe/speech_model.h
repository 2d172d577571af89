#pragma once

#include <atomic>

#include "io/audio_file.h"
#include "tasks/transcribe/speech_engine.h"
#include "tasks/transcribe/word_aligner.h"

namespace wick {

/// All of a Whisper model but its weights, checked.
struct SpeechRecipe {
  static bool describes(ModelSource& source);
  static SpeechRecipe read(ModelSource& source);
  /// Throws if this model cannot follow the options.
  void check(const TranscribeOptions& options) const;

  whisper::Config config;
  SpeechTokens tokens;
  WordAligner aligner;
};

class SpeechModel {
 public:
  /// Downloads and loads the weights, and gets every kernel ready. `slots` is as in SpeechEngine.
  SpeechModel(SpeechRecipe recipe, ModelSource& source, const LoadTarget& target,
              std::int64_t slots = 0);

  /// `audio` has Whisper's rate. Calls from several threads share steps. May throw DamagedAudio.
  Transcript transcribe(AudioStream audio, const TranscribeOptions& options);

  const SpeechRecipe& recipe() const { return recipe_; }
  /// False once the device has failed, or the weights' file has changed. Any thread may ask, and
  /// need not wait.
  bool is_healthy() const { return is_healthy_; }
  DType dtype() const { return dtype_; }
  std::int64_t slots() const { return engine_.slots(); }
  std::int64_t working_bytes() const { return engine_.working_bytes(); }

 private:
  class Transcription;

  SpeechModel(SpeechRecipe recipe, const Weights& weights, std::int64_t slots);
  void check_health();

  std::atomic<bool> is_healthy_ = true;
  SpeechRecipe recipe_;
  Device device_;
  DType dtype_;
  FileWatch files_;
  SpeechEngine engine_;
};

}  // namespace wick
