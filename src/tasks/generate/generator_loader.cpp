#include "tasks/generate/generator_loader.h"

#include <algorithm>
#include <future>

#include "engine/offload.h"
#include "tasks/checkpoint.h"
#include "tasks/generate/prompt_use.h"
#include "tasks/quantization.h"
#include "text/tokenizer/load.h"

namespace wick {

GeneratorLoader::GeneratorLoader(std::string_view model, GeneratorOptions options,
                                 std::string_view device, SharedRanks ranks)
    : name_(public_name(model)),
      options_(std::move(options)),
      ranks_(std::move(ranks)),
      files_(model, options_.hub, options_.adapter),
      adapters_(options_.adapters, options_.hub) {
  ModelSource& source = files_.base();
  for (const PeftFiles& adapter : adapters_.files()) warn_of_another_base(source.name(), adapter);
  EngineOptions{.context = options_.context, .kv_memory = options_.kv_memory}.check();
  if (!options_.quantization.empty()) Quantization::named(options_.quantization);
  kv_codes_named(options_.kv_dtype);
  most_drafts(options_);
  if (source.gguf_needs_download()) {
    check_gguf_headers(source);
    load_tokenizer(source);  // It too can be refused before the download.
  }
  config_ = ModelConfig::read(source, options_.family);
  defaults_ = read_generation_config(source);

  // A tokenizer and a GPU both take a while to open.
  auto text = std::async(std::launch::async,
                         [this] { return TextFiles(files_.text(), options_.chat_template); });
  if (!options_.device) options_.device = Device::open(device);
  text_ = text.get();
}

void GeneratorLoader::check(std::span<const TokenId> prompt, const GenerateOptions& options) const {
  text_->check_stop_strings(options.stop);
  const std::int64_t context = options_.context > 0 ? options_.context : config_->context;
  PromptUse{config_->vocabulary, context, config_->encoder_input}.check(prompt);
}

Weights GeneratorLoader::open_weights() {
  const LoadTarget target{.device = *options_.device,
                          .dtype = options_.dtype,
                          .ranks = ranks_,
                          .kv_codes = kv_codes_named(options_.kv_dtype)};
  const Weights stored = WeightsImpl::changed(
      wick::open_weights(files_.base(), *config_, target),
      [&](WeightsImpl& impl) { impl.memory_before = std::min(impl.memory_before, memory_limit_); });
  return files_.prepared(stored, *config_, options_.quantization);
}

std::int64_t GeneratorLoader::weight_bytes() {
  return Footprint::of(config_->build, adapters_.added_to(open_weights(), *config_)).weight_bytes;
}

OpenedModel GeneratorLoader::open() {
  const Weights weights =
      fitted_to_device(config_->build, adapters_.added_to(open_weights(), *config_),
                       EngineOptions::from(options_, *options_.device), options_.gpu_memory);
  return {name_, config_->build, weights, *text_, defaults_, options_, adapters_.names()};
}

}  // namespace wick
