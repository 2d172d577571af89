#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tensor.h"

namespace wick {

struct ImageGeneratorOptions {
  HubOptions hub;
  /// Device::open("auto") unless given.
  std::optional<Device> device;
  /// f16 on a GPU and f32 on the CPU, unless given.
  std::optional<DType> dtype;
};

/// `dpm_solver` is DPM-Solver++ of the second order, also known as 2M. `lcm` and `tcd` are for
/// models that were distilled for them.
enum class ImageScheduler : std::uint8_t {
  ddim,
  euler,
  euler_ancestral,
  dpm_solver,
  pndm,
  lcm,
  tcd
};

/// What is left out suits the model.
struct ImageOptions {
  /// What guidance steers away from.
  std::optional<std::string> negative_prompt;
  /// In pixels.
  std::optional<std::int64_t> width, height;
  std::optional<std::int64_t> steps;
  /// How closely to follow the prompt. Up to 1 there is no guidance, and half the work.
  std::optional<float> guidance;
  std::optional<ImageScheduler> scheduler;
  /// Random unless given.
  std::optional<std::uint64_t> seed;
  /// To start from, in place of what the seed gives: [4, height / 8, width / 8] of unit variance.
  Tensor noise;
  /// Called after each step. What it throws ends the call.
  std::function<void(std::int64_t done, std::int64_t steps)> on_progress;
};

/// Stable Diffusion 1, 2 or XL, loaded and ready. Calls from several threads take turns.
class WICK_API ImageGenerator {
 public:
  /// `model` is a hub id or a folder, in diffusers' layout.
  explicit ImageGenerator(std::string_view model, const ImageGeneratorOptions& options = {});
  ~ImageGenerator();
  ImageGenerator(ImageGenerator&&) noexcept;
  ImageGenerator& operator=(ImageGenerator&&) noexcept;

  /// f32 [height, width, 3] on the CPU: red, green and blue from 0 to 1.
  Tensor generate(std::string_view prompt, const ImageOptions& options = {});

 private:
  std::unique_ptr<class ImageModel> model_;
};

/// `image` is [height, width, 3], as floats from 0 to 1 or as u8. An existing file is replaced only
/// by a complete one.
WICK_API void save_png(const std::filesystem::path& path, const Tensor& image);

}  // namespace wick
