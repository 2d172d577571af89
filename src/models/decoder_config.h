#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel_args.h"
#include "models/config_reader.h"
#include "nn/rope.h"

namespace wick {

/// Rotary angles are computed in f32, which holds every position up to this one exactly.
inline constexpr std::int64_t kMaxContext = std::int64_t{1} << 24;

struct DecoderConfig {
  /// Reads a config.json, and refuses by name whatever the Decoder cannot do.
  static DecoderConfig read(const ConfigReader& json);

  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t mlp_width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  /// For each layer, how many tokens a query sees, its own included. 0 means all.
  std::vector<std::int64_t> windows;
  /// The longest sequence that the model was made for.
  std::int64_t context = 0;
  Rope rope;
  float norm_eps = 1e-6F;
  UnaryOp activation = UnaryOp::silu;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;
  /// How the file says the weights are stored. Only random weights go by it.
  DType stored_dtype = DType::f32;
};

}  // namespace wick
