#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/basic_layers.h"
#include "wick/config.h"

namespace wick::diffusion {

struct ClipConfig {
  static ClipConfig read(const Config& json);

  std::int64_t vocabulary, positions, width, hidden, heads, layers;
  /// Of the pooled vector.
  std::int64_t projection;
  float eps;
  bool quick_gelu;
};

/// CLIP's text encoder.
class Clip {
 public:
  /// Each is [batch, tokens, width].
  struct States {
    /// Before the last layer, and after the final norm.
    Tensor penultimate, last;
  };

  /// Only an encoder that `projects` has `pool`.
  Clip(const ClipConfig& config, const Weights& weights, bool projects);

  States forward(const Tensor& ids) const;
  /// From the last state of a text's end token to the vector for the whole text.
  Tensor pool(const Tensor& state) const { return (*projection_)(state); }

 private:
  struct Layer {
    basic::LayerNorm attention_norm, mlp_norm;
    basic::Linear qkv, out, up, down;
  };

  Tensor forward(const Layer& layer, const Tensor& x) const;

  ClipConfig config_;
  Tensor tokens_, positions_;
  std::vector<Layer> layers_;
  basic::LayerNorm final_norm_;
  std::optional<basic::Linear> projection_;
  DType dtype_;
};

}  // namespace wick::diffusion
