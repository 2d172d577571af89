#include "tasks/transcribe/speech_model.h"

#include "core/fail.h"
#include "tasks/checkpoint.h"

namespace wick {

bool SpeechRecipe::describes(ModelSource& source) {
  return !source.is_gguf() && whisper::Config::describes(open_config(source));
}

SpeechRecipe SpeechRecipe::read(ModelSource& source) {
  const whisper::Config config = whisper::Config::read(open_config(source));
  return {config, SpeechTokens::read(source, config), WordAligner(source, config)};
}

void SpeechRecipe::check(const TranscribeOptions& options) const {
  tokens.check(options);
  if (options.word_timestamps) aligner.check();
}

SpeechModel::SpeechModel(SpeechRecipe recipe, ModelSource& source, const LoadTarget& target,
                         std::int64_t slots)
    : SpeechModel(
          std::move(recipe),
          whisper::laid_out(map_weights(fetch_checkpoint(source), quote(source.name()), target)),
          slots) {}

SpeechModel::SpeechModel(SpeechRecipe recipe, const Weights& weights, std::int64_t slots)
    : recipe_(std::move(recipe)),
      device_(weights.device()),
      dtype_(weights.dtype()),
      files_(files_of(weights)),
      engine_(recipe_.config, weights, recipe_.tokens, slots) {}

/// Throws if the device has failed, or the weights' file has changed.
void SpeechModel::check_health() {
  try {
    device_.synchronize();
    files_.check();
  } catch (const Error&) {
    is_healthy_ = false;
    throw;
  }
  is_healthy_ = true;
}

Transcriber::Transcriber(std::string_view model, const TranscriberOptions& options) {
  const Device device = options.device ? *options.device : Device::open("auto");
  const auto source = ModelSource::open(model, options.hub);
  model_ = std::make_unique<SpeechModel>(SpeechRecipe::read(*source), *source,
                                         LoadTarget{device, options.dtype});
}

Transcriber::~Transcriber() = default;
Transcriber::Transcriber(Transcriber&&) noexcept = default;
Transcriber& Transcriber::operator=(Transcriber&&) noexcept = default;

Transcript Transcriber::transcribe(const std::filesystem::path& file,
                                   const TranscribeOptions& options) {
  return model_->transcribe(open_audio(file, whisper::kSampleRate), options);
}

Transcript Transcriber::transcribe(std::span<const float> samples, int sample_rate,
                                   const TranscribeOptions& options) {
  return model_->transcribe(open_samples(samples, sample_rate, whisper::kSampleRate), options);
}

}  // namespace wick
