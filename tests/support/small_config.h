#pragma once

#include <string_view>

#include "models/decoder_config.h"

namespace wick::test {

/// A family at a small size, for random weights. Its first layer has a window, and its rows divide
/// into blocks of any format.
inline DecoderConfig small_config(std::string_view model_type) {
  DecoderConfig config = DecoderConfig::of_family(model_type);
  config.vocabulary = 128;
  config.width = 256;
  config.mlp_width = 512;
  config.heads = 4;
  config.kv_heads = 2;
  config.head_dim = 64;
  config.windows = {70, 0};
  config.context = 4096;
  if (config.experts) config.experts->mlp_width = 256;
  return config;
}

}  // namespace wick::test
