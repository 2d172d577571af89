#pragma once

#include <memory>
#include <string_view>

#include "models/llama.h"
#include "tasks/checkpoint.h"

namespace wick::test {

inline LlamaConfig read_llama(const Config& json) {
  return dynamic_cast<const LlamaConfig&>(*read_blueprint(json));
}

inline ModelConfig checked(const LlamaConfig& config) {
  return ModelConfig(std::make_shared<LlamaConfig>(config));
}

inline ModelBuilder builder(const LlamaConfig& config) {
  return [config](const Weights& weights) { return config.build(weights); };
}

/// A kin of Llama at a small size, for random weights. Its first layer has a window, and its rows
/// divide into blocks of any format.
inline LlamaConfig small_config(std::string_view model_type) {
  LlamaConfig config = LlamaConfig::usual(model_type);
  config.vocabulary = 128;
  config.width = 256;
  config.mlp_width = 512;
  config.heads = 4;
  config.kv_heads = 2;
  config.head_dim = 64;
  config.windows = {70, 0};
  config.context = 4096;
  if (config.experts) config.experts->hidden = 256;
  return config;
}

/// Llama-2-7B, which has 32 layers.
inline LlamaConfig llama_7b(std::size_t layers = 32) {
  LlamaConfig config;
  config.vocabulary = 32000;
  config.width = config.context = 4096;
  config.mlp_width = 11008;
  config.heads = config.kv_heads = 32;
  config.head_dim = 128;
  config.windows.resize(layers);
  return config;
}

}  // namespace wick::test
