#include "tasks/transcribe/speech_model.h"

#include "core/fail.h"
#include "tasks/checkpoint.h"
#include "tasks/transcribe/loudness.h"

namespace wick {
namespace {

/// Whisper was released in f16, and most of its checkpoints hold those very values as f32. Writing
/// a token reads all of the decoder, so on the CPU it is about twice as fast from the narrower
/// form.
void narrow_decoder_if_exact(StoredTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!name.starts_with("model.decoder.") || tensor.dtype() != DType::f32 ||
        tensor.shape().rank() != 2)
      continue;
    const Tensor wide = tensor.read();
    const Tensor narrow = wide.to(DType::f16);
    // A model that was trained further has other values throughout.
    if (!all(eq(narrow, wide)).item<bool>()) return;
    tensor.release();
    tensor = narrow;
  }
}

/// Moves a stored head to where TextDecoder looks for one, unless it is a copy of the tokens'
/// table.
void place_head(StoredTensors& tensors) {
  const std::string head = "model.decoder.head";
  if (auto stored = tensors.extract("proj_out.weight")) tensors.emplace(head, stored.mapped());
  merge_tied(tensors, "model.decoder.embed_tokens.weight", head);
}

Weights open_speech_weights(ModelSource& source, const LoadTarget& target) {
  const Weights weights =
      map_weights(fetch_checkpoint(source), quote(source.name()), target).adapted(place_head);
  return target.device.is_cpu() && weights.dtype() == DType::f32
             ? weights.adapted(narrow_decoder_if_exact)
             : weights;
}

}  // namespace

bool SpeechRecipe::describes(ModelSource& source) {
  return !source.is_gguf() && whisper::Config::describes(open_config(source));
}

SpeechRecipe SpeechRecipe::read(ModelSource& source) {
  const whisper::Config config = whisper::Config::read(open_config(source));
  return {config, SpeechTokens::read(source, config)};
}

SpeechModel::SpeechModel(SpeechRecipe recipe, ModelSource& source, const LoadTarget& target)
    : SpeechModel(std::move(recipe), open_speech_weights(source, target)) {}

SpeechModel::SpeechModel(SpeechRecipe recipe, const Weights& weights)
    : recipe_(std::move(recipe)),
      device_(weights.device()),
      dtype_(weights.dtype()),
      files_(files_of(weights)),
      log_mel_(recipe_.config.mel_bins, device_),
      encoder_(recipe_.config, weights / "model.encoder"),
      writer_({recipe_.config, weights / "model.decoder"}, recipe_.config, recipe_.tokens,
              device_) {
  weights.refuse_unused();
  Backend::of(device_).prepare([&] { listen({}); });
}

void SpeechModel::listen(std::vector<float> samples) const {
  correct_level(samples);
  samples.resize(whisper::kWindowSamples);
  writer_.listen(
      encoder_.forward(log_mel_(Tensor::from(samples, {whisper::kWindowSamples}, device_))));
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
