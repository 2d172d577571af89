#pragma once

#include "models/decoder_config.h"

namespace wick::test {

/// Llama-2-7B, which has 32 layers.
inline DecoderConfig llama_7b(std::size_t layers = 32) {
  return {.vocabulary = 32000,
          .width = 4096,
          .mlp_width = 11008,
          .heads = 32,
          .kv_heads = 32,
          .head_dim = 128,
          .windows = std::vector<std::int64_t>(layers, 0),
          .context = 4096};
}

}  // namespace wick::test
