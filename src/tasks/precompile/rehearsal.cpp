#include "tasks/precompile/rehearsal.h"

#include <array>

#include "core/backend.h"
#include "core/fail.h"
#include "engine/engine.h"
#include "formats/gguf.h"
#include "nn/adapters.h"
#include "tasks/checkpoint.h"
#include "tasks/embed/batch_runner.h"
#include "tasks/quantization.h"

namespace wick {
namespace {

/// No launcher tells larger steps or batches apart.
constexpr std::int64_t kRehearsedTokens = 1 << 15;

/// A config does not say how each tensor is stored, so this covers all that loading may convert.
void rehearse_conversions(Device device) {
  Backend::of(device).prepare([&] {
    constexpr std::array kFloats = {DType::f32, DType::f16, DType::bf16};
    for (const DType from : kFloats) {
      for (const DType to : kFloats)
        Tensor::empty({1}, to, device).copy_(Tensor::empty({1}, from, device));
    }
    // Quantized weights that stay in host memory are put in order so.
    Tensor::empty({2}, DType::u8, device).copy_(Tensor::empty({1}, DType::u8, device));
  });
}

void rehearse_stored(const ModelConfig& config, const Weights& stored,
                     const RehearsalOptions& options) {
  const Weights weights = quantized(unread(stored), config, options.quantization);
  // No kernel depends on the adapters' number or their ranks.
  rehearse_generation(config,
                      with_random_adapters(weights, config.build, {options.adapters ? 1 : 0}));
}

void rehearse_gguf(ModelSource& source, const RehearsalOptions& options) {
  const std::vector<gguf::Header> parts = source.gguf_headers();
  const TensorMap tensors = stand_ins_for(parts);
  const ModelConfig config = ModelConfig::of_gguf(parts.front().metadata, tensors);
  const std::string name = quote(source.name());
  const Weights stored =
      map_weights([&] { return from_gguf(tensors, config, name); }, name, options.target);
  rehearse_stored(config, laid_out(stored, config), options);
}

void rehearse_embedding(ModelSource& source, const RehearsalOptions& options) {
  if (!options.quantization.empty() || options.target.ranks) {
    fail("{}: only models that generate text can be quantized or divided", quote(source.name()));
  }
  const EmbeddingRecipe recipe = EmbeddingRecipe::read(source, {.pooling = options.pooling});
  const EmbeddingNetwork network = EmbeddingNetwork::outline(recipe, source, options.target);
  for (const std::int64_t tokens : {std::int64_t{1}, kRehearsedTokens}) {
    const BatchRunner prepared(network, BatchRunner::Options::of(options.target.device, tokens));
  }
}

}  // namespace

void rehearse_generation(const ModelConfig& config, const Weights& weights) {
  EngineOptions options = EngineOptions::from({}, weights.device());
  options.capture = false;
  options.chunk = kRehearsedTokens;
  options.fed_tokens = 0;
  // Attention is split along the keys only where the context is long, and the batch small.
  for (const auto& [slots, context] :
       {std::pair(EngineOptions::kSlots.max, kPageSize), {std::int64_t{64}, config.context}}) {
    options.slots = slots;
    options.context = std::min(context, config.context);
    const Engine prepared(config.build, weights, options);
  }
}

void rehearse(ModelSource& source, const RehearsalOptions& options) {
  rehearse_conversions(options.target.device);
  if (options.pooling || (!source.is_gguf() && EmbeddingModel::describes(source))) {
    return rehearse_embedding(source, options);
  }
  if (source.is_gguf()) return rehearse_gguf(source, options);
  const ModelConfig config = ModelConfig::read(source);
  if (!options.target.dtype && options.quantization.empty() &&
      stated_dtype(open_config(source)).empty()) {
    warn("{}: the config names no dtype, so f32 is assumed; if the weights are not, pass --dtype",
         quote(source.name()));
  }
  const Weights stored = random_weights(source, config, options.target);
  rehearse_stored(config, stored, options);
}

}  // namespace wick
