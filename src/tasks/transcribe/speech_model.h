#pragma once

#include <atomic>
#include <mutex>

#include "io/audio_file.h"
#include "models/whisper/audio_encoder.h"
#include "models/whisper/log_mel.h"
#include "tasks/transcribe/token_writer.h"

namespace wick {

/// All of a Whisper model but its weights, checked.
struct SpeechRecipe {
  static bool describes(ModelSource& source);
  static SpeechRecipe read(ModelSource& source);

  whisper::Config config;
  SpeechTokens tokens;
};

class SpeechModel {
 public:
  /// Downloads and loads the weights, and gets every kernel ready.
  SpeechModel(SpeechRecipe recipe, ModelSource& source, const LoadTarget& target);

  /// `audio` has Whisper's rate. Calls from several threads take turns. May throw DamagedAudio.
  Transcript transcribe(AudioStream audio, const TranscribeOptions& options);

  const SpeechRecipe& recipe() const { return recipe_; }
  /// False once the device has failed, or the weights' file has changed. Any thread may ask, and
  /// need not wait.
  bool is_healthy() const { return is_healthy_; }
  DType dtype() const { return dtype_; }

 private:
  class Transcription;

  SpeechModel(SpeechRecipe recipe, const Weights& weights);
  /// Gives the decoder up to a window of samples.
  void listen(std::vector<float> samples) const;

  std::mutex mutex_;
  std::atomic<bool> is_healthy_ = true;
  SpeechRecipe recipe_;
  Device device_;
  DType dtype_;
  FileWatch files_;
  whisper::LogMel log_mel_;
  whisper::AudioEncoder encoder_;
  TokenWriter writer_;
};

}  // namespace wick
