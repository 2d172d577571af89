#pragma once

#include <cstdint>
#include <string_view>

#include "formats/gguf_metadata.h"
#include "models/decoder_config.h"

namespace wick::gguf {

/// What a value of "general.architecture" implies, beyond what its family does in transformers.
struct Architecture {
  /// Both refuse by name what is not supported.
  static const Architecture& of(const Metadata& metadata);
  static const Architecture& of(const DecoderConfig& config);

  std::string_view name;
  /// transformers' model type, without and with experts.
  std::string_view dense_family = {};
  std::string_view expert_family = {};

  /// The rows of a query or key head are interleaved, so that neighbours rotate together.
  bool interleaves_heads = false;
  /// One tensor holds q, k and v, and one the gate and the up projection.
  bool joins_projections = false;
  /// Whether rope_freqs, or rope_factors_short and rope_factors_long, may be among the tensors.
  bool has_rope_factors = false;
  bool has_long_rope = false;

  /// Unless the file has a pattern, every layer but each `window_period`th has the window. 0 stands
  /// for all layers, and 1 for none.
  std::int64_t window_period = 0;
  /// For a file that states none.
  std::int64_t window = 0;
  /// The models of this depth scale scores by width / heads rather than by the size of a head.
  std::int64_t odd_scale_layers = 0;
};

}  // namespace wick::gguf
