#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/basic_layers.h"
#include "wick/config.h"

// What the UNet and the autoencoder are made of. Images are [batch, height, width, channels].
namespace wick::diffusion {

inline constexpr wick::Config::Range<std::int64_t> kSizes{1, 1 << 20};
inline constexpr wick::Config::Range<std::int64_t> kDepths{1, 128};

/// The channels at each level, the finest first, which all divide into `groups`.
std::vector<std::int64_t> read_levels(const wick::Config& json, std::int64_t groups);

class ResidualBlock {
 public:
  /// Without a `time_width`, the block takes no time.
  ResidualBlock(const Weights& weights, std::int64_t inputs, std::int64_t outputs,
                const basic::GroupNorm::Config& norm, std::int64_t time_width = 0);

  /// `time` is [batch, time_width], after its activation.
  Tensor operator()(const Tensor& x, const Tensor& time = {}) const;

 private:
  basic::GroupNorm first_norm_, second_norm_;
  basic::Conv first_, second_;
  std::optional<basic::Linear> time_, shortcut_;
};

/// Lets an image's pixels attend to each other, and to a text.
class ImageTransformer {
 public:
  struct Config {
    std::int64_t channels, heads, layers, text_width, groups;
    /// Whether the two outer projections are stored as matrices, or as convolutions.
    bool has_linear_ends;
  };

  ImageTransformer(const Weights& weights, const Config& config);

  Tensor operator()(const Tensor& image, const Tensor& text) const;

 private:
  struct Layer {
    basic::LayerNorm self_norm, text_norm, mlp_norm;
    basic::Linear qkv, self_out, query, text_kv, text_out, gated_up, down;
  };

  std::int64_t heads_;
  basic::GroupNorm norm_;
  basic::Linear in_, out_;
  std::vector<Layer> layers_;
};

/// Repeats each pixel twice in both directions, and crops to a size that may be odd.
Tensor enlarge(const Tensor& image, std::int64_t height, std::int64_t width);

}  // namespace wick::diffusion
