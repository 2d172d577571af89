#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "wick/config.h"
#include "wick/weights.h"

// The three networks of Stable Diffusion, which are in clip.cpp, unet.cpp and autoencoder.cpp.
// Their images are [batch, height, width, channels].
namespace wick::diffusion {

/// CLIP's text encoder.
class Clip {
 public:
  /// Each is [batch, tokens, width].
  struct States {
    /// Before the last layer, and after the final norm.
    Tensor penultimate, last;
  };

  virtual ~Clip() = default;
  virtual States forward(const Tensor& ids) const = 0;
  /// From the last state of a text's end token to the vector for the whole text.
  virtual Tensor pool(const Tensor& state) const = 0;
};

struct ClipConfig {
  static ClipConfig read(const Config& json);
  /// Only an encoder that `projects` can pool.
  std::unique_ptr<const Clip> build(const Weights& weights, bool projects) const;

  std::int64_t vocabulary, positions, width, hidden, heads, layers;
  /// Of the pooled vector.
  std::int64_t projection;
  double eps;
  bool quick_gelu;
};

struct GroupNormConfig {
  std::int64_t groups = 32;
  double eps = 1e-6;
};

/// Predicts the noise in latents. It reads nothing on the host, so it can be captured.
class Unet {
 public:
  struct Inputs {
    Tensor latents;
    /// f32 [batch].
    Tensor timesteps;
    /// [batch, tokens, text width].
    Tensor text;
    /// For SDXL: [batch, pooled width], and as f32 [batch, 6] the picture's height and width, where
    /// it was cropped, and again its height and width.
    Tensor pooled_text, sizes;
  };

  virtual ~Unet() = default;
  virtual Tensor forward(const Inputs& inputs) const = 0;
};

/// diffusers' UNet2DConditionModel, as far as Stable Diffusion uses it.
struct UnetConfig {
  struct Level {
    std::int64_t channels, heads, transformer_layers;
    bool attends_down, attends_up;
  };

  static UnetConfig read(const Config& json);
  std::unique_ptr<const Unet> build(const Weights& weights) const;

  std::int64_t time_width() const { return 4 * levels.front().channels; }

  std::int64_t latent_channels = 0;
  /// The side of the latents that it was trained on.
  std::int64_t sample_size = 0;
  /// The finest first.
  std::vector<Level> levels;
  std::int64_t blocks_per_level = 0;
  bool has_middle = true;
  std::int64_t text_width = 0;
  GroupNormConfig norm;
  /// SDXL also takes a vector for the whole text, and six sizes as sinusoids of this width. Else 0.
  std::int64_t pooled_width = 0;
  std::int64_t size_width = 0;
};

/// The decoding half of diffusers' AutoencoderKL.
class LatentDecoder {
 public:
  virtual ~LatentDecoder() = default;
  /// From f32 latents to f32 RGB, mostly between -1 and 1.
  virtual Tensor forward(const Tensor& latents) const = 0;
};

struct AutoencoderConfig {
  static AutoencoderConfig read(const Config& json);
  std::unique_ptr<const LatentDecoder> build(const Weights& weights) const;

  /// How many pixels a latent stands for, in each direction.
  std::int64_t scale() const { return std::int64_t{1} << (levels.size() - 1); }

  /// Their channels, the finest first.
  std::vector<std::int64_t> levels;
  std::int64_t latent_channels = 0;
  std::int64_t blocks_per_level = 0;
  GroupNormConfig norm;
  /// What the latents were multiplied by, for the UNet.
  double latent_factor = 0;
};

}  // namespace wick::diffusion
