#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/config_reader.h"
#include "wick/image_generator.h"
#include "wick/ops.h"

// A latent at the noise level σ is (image + σ × noise) / sqrt(1 + σ²). In those terms DDIM, Euler's
// method and DPM-Solver++ all take the same step: estimate the image, and move towards it until a
// lower σ is left. They differ in their levels, and in what they add to the estimate.
namespace wick::diffusion {

/// A model's scheduler_config.json, which serves every scheduler.
struct ScheduleConfig {
  enum class Spacing : std::uint8_t { linspace, leading, trailing };

  static ScheduleConfig read(const ConfigReader& json);

  /// The model's own, or DPM-Solver++ in place of one that wick lacks.
  ImageScheduler scheduler = ImageScheduler::dpm_solver;
  /// σ at each timestep of training.
  std::vector<double> sigmas;
  /// Unless given, each scheduler has its own.
  std::optional<Spacing> spacing;
  std::int64_t steps_offset = 0;
  /// Whether the model gives the velocity, rather than the noise.
  bool predicts_velocity = false;
  bool has_karras_sigmas = false;
  /// Whether DDIM ends at σ = 0, rather than at the lowest of training.
  bool ddim_ends_clean = false;
};

/// One run from noise to an image.
class Schedule {
 public:
  Schedule(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t steps);

  std::int64_t size() const { return std::ssize(steps_); }
  /// What the model is told at a step.
  double timestep(std::int64_t step) const { return steps_[step].timestep; }
  bool adds_noise() const { return scheduler_ == ImageScheduler::euler_ancestral; }

  /// The first latents.
  Tensor start(const Tensor& noise) const { return noise * start_factor_; }
  /// The next latents, given the model's output. Steps come in order. Fresh `noise` is needed only
  /// if this schedule adds any.
  Tensor advance(std::int64_t step, const Tensor& latents, const Tensor& output,
                 const Tensor& noise);

 private:
  struct Step {
    double timestep = 0;
    double sigma = 0;
    double next_sigma = 0;
  };

  ImageScheduler scheduler_;
  bool predicts_velocity_;
  std::vector<Step> steps_;
  double start_factor_ = 1;
  Tensor last_estimate_;
};

}  // namespace wick::diffusion
