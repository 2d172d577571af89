#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/diffusion/blocks.h"

namespace wick::diffusion {

struct AutoencoderConfig {
  static AutoencoderConfig read(const wick::Config& json);

  /// How many pixels a latent stands for, in each direction.
  std::int64_t scale() const { return std::int64_t{1} << (levels.size() - 1); }

  /// Their channels, the finest first.
  std::vector<std::int64_t> levels;
  std::int64_t latent_channels = 0;
  std::int64_t blocks_per_level = 0;
  basic::GroupNorm::Config norm;
  /// What the latents were multiplied by, for the UNet.
  double latent_factor = 0;
};

/// The decoding half of diffusers' AutoencoderKL.
class LatentDecoder {
 public:
  LatentDecoder(const AutoencoderConfig& config, const Weights& weights);

  /// From f32 [batch, height, width, channels] to f32 RGB, mostly between -1 and 1.
  Tensor forward(const Tensor& latents) const;

 private:
  struct Attention {
    Attention(const Weights& weights, std::int64_t channels,
              const basic::GroupNorm::Config& norm_config);
    Tensor operator()(const Tensor& image) const;

    basic::GroupNorm norm;
    basic::Linear qkv, out;
  };
  struct Stage {
    std::vector<ResidualBlock> blocks;
    std::optional<basic::Conv> resize;
  };

  double latent_factor_;
  DType dtype_;
  basic::Linear mix_;
  basic::Conv in_;
  ResidualBlock before_attention_;
  Attention attention_;
  ResidualBlock after_attention_;
  std::vector<Stage> stages_;
  basic::GroupNorm out_norm_;
  basic::Conv out_;
};

}  // namespace wick::diffusion
