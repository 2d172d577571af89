#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "models/diffusion/unet.h"
#include "tasks/image/image_recipe.h"

namespace wick {

/// The whole pipeline from a prompt to pixels.
class ImageModel {
 public:
  /// Downloads and loads the weights.
  ImageModel(ImageRecipe recipe, ModelSource& source, const LoadTarget& target);

  /// As ImageGenerator's.
  Tensor generate(std::string_view prompt, const ImageOptions& given);

  const std::vector<diffusion::Clip>& text_encoders() const { return encoders_; }
  const diffusion::Unet& unet() const { return unet_; }
  const diffusion::LatentDecoder& decoder() const { return decoder_; }

 private:
  /// The UNet, recorded for one shape of latents.
  struct RecordedStep {
    diffusion::Unet::Inputs inputs;
    /// In f32.
    Tensor output;
    std::function<void()> run;
  };

  Weights open_part(ModelSource& source, const std::string& folder, DType dtype);
  void record_step(const Shape& latents);
  /// Writes one row of the step's text and pooled text.
  void encode_text(std::string_view text, std::int64_t row) const;
  Tensor denoise(const ImageOptions& options) const;

  std::mutex mutex_;
  ImageRecipe recipe_;
  Device device_;
  DType dtype_;
  /// Of the parts that have been opened.
  FileWatch files_;
  std::vector<diffusion::Clip> encoders_;
  diffusion::Unet unet_;
  diffusion::LatentDecoder decoder_;
  std::optional<RecordedStep> step_;
};

}  // namespace wick
