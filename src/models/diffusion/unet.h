#pragma once

#include <optional>
#include <vector>

#include "models/diffusion/blocks.h"
#include "models/diffusion/unet_config.h"

namespace wick::diffusion {

/// Predicts the noise in latents. It reads nothing on the host, so it can be captured.
class Unet {
 public:
  struct Inputs {
    /// [batch, height, width, channels].
    Tensor latents;
    /// f32 [batch].
    Tensor timesteps;
    /// [batch, tokens, text width].
    Tensor text;
    /// For SDXL: [batch, pooled width], and as f32 [batch, 6] the picture's height and width, where
    /// it was cropped, and again its height and width.
    Tensor pooled_text, sizes;
  };

  Unet(const UnetConfig& config, const Weights& weights);

  Tensor forward(const Inputs& inputs) const;

 private:
  struct Mlp {
    Mlp(const Weights& weights, std::int64_t inputs, std::int64_t width);
    Tensor operator()(const Tensor& x) const { return second(first(x, {Activation::silu})); }

    basic::Linear first, second;
  };
  struct Block {
    Tensor operator()(const Tensor& x, const Tensor& time, const Tensor& text) const;

    ResidualBlock residual;
    std::optional<ImageTransformer> transformer;
  };
  struct Stage {
    std::vector<Block> blocks;
    /// Leads to the next stage's size.
    std::optional<basic::Conv> resize;
  };

  Block load_block(const Weights& stage, std::int64_t index, std::int64_t inputs,
                   const UnetConfig::Level& level, bool attends) const;
  Tensor embed_time(const Inputs& inputs) const;

  UnetConfig config_;
  Mlp time_;
  std::optional<Mlp> added_time_;
  basic::Conv in_;
  std::vector<Stage> down_, up_;
  std::vector<Block> middle_;
  basic::GroupNorm out_norm_;
  basic::Conv out_;
};

}  // namespace wick::diffusion
