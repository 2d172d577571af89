#pragma once

#include <cstdint>
#include <vector>

#include "models/basic_layers.h"
#include "wick/config.h"

namespace wick::diffusion {

/// diffusers' UNet2DConditionModel, as far as Stable Diffusion uses it.
struct UnetConfig {
  struct Level {
    std::int64_t channels, heads, transformer_layers;
    bool attends_down, attends_up;
  };

  static UnetConfig read(const wick::Config& json);

  std::int64_t time_width() const { return 4 * levels.front().channels; }

  std::int64_t latent_channels = 0;
  /// The side of the latents that it was trained on.
  std::int64_t sample_size = 0;
  /// The finest first.
  std::vector<Level> levels;
  std::int64_t blocks_per_level = 0;
  bool has_middle = true;
  std::int64_t text_width = 0;
  bool has_linear_ends = false;
  basic::GroupNorm::Config norm;
  /// SDXL also takes a vector for the whole text, and six sizes as sinusoids of this width. Else 0.
  std::int64_t pooled_width = 0;
  std::int64_t size_width = 0;
};

}  // namespace wick::diffusion
