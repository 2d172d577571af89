#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/runner.h"
#include "nn/weights.h"
#include "tasks/image/image_recipe.h"

namespace wick {

/// The whole pipeline from a prompt to pixels.
class ImageModel {
 public:
  /// Downloads and loads the weights.
  ImageModel(ImageRecipe recipe, ModelSource& source, const LoadTarget& target);

  /// As ImageGenerator's.
  Tensor generate(std::string_view prompt, const ImageOptions& given);

  const diffusion::Clip& text_encoder(std::size_t index) const { return *encoders_.at(index); }
  const diffusion::Unet& unet() const { return *unet_; }
  const diffusion::LatentDecoder& decoder() const { return *decoder_; }

 private:
  /// Latents cannot be padded.
  struct LatentShape {
    bool operator==(const LatentShape&) const = default;
    bool holds(const LatentShape& other) const { return *this == other; }

    Shape sizes;
  };

  Weights open_part(ModelSource& source, const std::string& folder, DType dtype);
  /// Captures the UNet for these latents, unless they are like the last.
  void prepare(const Shape& latents);
  /// Writes one row of the step's text and pooled text.
  void encode_text(std::string_view text, std::int64_t row) const;
  Tensor denoise(const ImageOptions& options) const;

  std::mutex mutex_;
  ImageRecipe recipe_;
  Device device_;
  DType dtype_;
  /// Of the parts that have been opened.
  FileWatch files_;
  std::vector<std::unique_ptr<const diffusion::Clip>> encoders_;
  std::unique_ptr<const diffusion::Unet> unet_;
  std::unique_ptr<const diffusion::LatentDecoder> decoder_;
  /// What the UNet's step reads, and what it writes, in f32.
  diffusion::Unet::Inputs inputs_;
  Tensor output_;
  std::optional<Runner<LatentShape>> runner_;
};

}  // namespace wick
