#pragma once

#include <string>
#include <vector>

#include "models/diffusion.h"
#include "tasks/image/prompt_tokenizer.h"
#include "tasks/image/schedule.h"

namespace wick {

/// All of a diffusers folder but its weights, checked.
struct ImageRecipe {
  static constexpr std::int64_t kMaxSide = 2048;
  static constexpr Config::Range<std::int64_t> kSteps{1, 500};
  static constexpr Config::Range<double> kGuidance{0, 100};

  struct TextEncoder {
    std::string folder;
    diffusion::ClipConfig config;
    PromptTokenizer tokenizer;
  };

  static bool describes(ModelSource& source);
  static ImageRecipe read(ModelSource& source);

  bool is_xl() const { return unet.size_width > 0; }
  /// With every setting but the negative prompt and the noise given. Throws if one is impossible.
  ImageOptions complete(ImageOptions options) const;

  diffusion::UnetConfig unet;
  diffusion::AutoencoderConfig autoencoder;
  diffusion::ScheduleConfig schedule;
  /// SDXL has two.
  std::vector<TextEncoder> encoders;
  /// Whether guidance without a negative prompt steers away from zeros, or from an empty text.
  bool has_zero_negative = false;
  /// Whether it was distilled to take a few steps of an ordinary scheduler, without guidance.
  bool is_turbo = false;
};

}  // namespace wick
