#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/config.h"
#include "wick/image_generator.h"

namespace wick {

/// One of `image_scheduler_names`. Takes an underscore for a dash too.
ImageScheduler parse_image_scheduler(std::string_view name);
std::string image_scheduler_names();

}  // namespace wick

namespace wick::diffusion {

/// Whether a scheduler is for models that were distilled to take a few steps without guidance.
constexpr bool is_distilled(ImageScheduler scheduler) {
  return scheduler == ImageScheduler::lcm || scheduler == ImageScheduler::tcd;
}

/// A model's scheduler_config.json. As in diffusers it serves every scheduler, and each of them
/// goes by its own keys.
struct ScheduleConfig {
  enum class Spacing : std::uint8_t { linspace, leading, trailing };

  /// `usual_class` stands for one that the file does not name. The pipeline of Stable Diffusion 1
  /// and 2 overrules two keys, and that of XL does not.
  static ScheduleConfig read(const Config& json, std::string_view usual_class, bool is_xl);

  /// The one that is asked for, or else the model's own. Refuses by name a class, or a setting of
  /// that scheduler, which is not supported.
  ImageScheduler choose(std::optional<ImageScheduler> asked) const;

  Config json;
  /// diffusers' name for the model's own scheduler.
  std::string class_name;
  /// σ at each timestep of training.
  std::vector<double> sigmas;
  /// Unless given, each scheduler has its own.
  std::optional<Spacing> spacing;
  std::int64_t steps_offset = 0;
  /// Whether the model gives the velocity, rather than the noise.
  bool predicts_velocity = false;

  // For DDIM, PNDM and LCM.

  /// Whether they end at σ = 0 rather than at the lowest of training, and whether they clip the
  /// estimated image to `clip_range`. Unless given, only DDIM does.
  std::optional<bool> ends_clean, clips;
  double clip_range = 1;
  bool starts_with_runge_kutta = false;

  // For Euler's method and DPM-Solver++.

  bool has_karras_sigmas = false;
  /// The range of those, if it is not the scheduler's own.
  std::optional<double> lowest_sigma, highest_sigma;
  bool ends_at_lowest_sigma = false;
  std::int64_t solver_order = 2;
  bool is_stochastic_solver = false;
  /// A run of fewer steps than this ends in one of the first order.
  std::int64_t plain_ending_below = 0;

  // For LCM and TCD.

  /// How many timesteps the model was distilled on.
  std::int64_t distilled_steps = 0;
  double timestep_scaling = 0;
};

}  // namespace wick::diffusion
