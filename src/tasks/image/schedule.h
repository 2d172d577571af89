#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tasks/image/schedule_config.h"
#include "wick/ops.h"

// A latent at the noise level σ is (image + σ × noise) / sqrt(1 + σ²). In those terms all
// schedulers take the same step: estimate the image, move towards it until a lower σ is left, and
// perhaps add fresh noise. They differ in their levels, and in what they add to the estimate.
namespace wick::diffusion {

/// One call of the model, and the move that follows it.
struct ScheduleStep {
  double timestep = 0;
  double sigma = 0;
  double next_sigma = 0;
  /// How much of the noise stays, if fresh noise makes up the rest of `next_sigma`.
  std::optional<double> kept_sigma;
  /// For DPM-Solver++: how far the line through the last two estimates is followed.
  double reach = 0;
  /// For PNDM: how many calls ago the move starts, and the weights with which it blends the model's
  /// outputs, the latest first.
  std::int64_t lag = 0;
  std::vector<double> blend = {1};
};

/// One run from noise to an image.
class Schedule {
 public:
  Schedule(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t steps);

  /// The calls of the model. PNDM starts with a few more than there are steps.
  std::int64_t size() const { return std::ssize(steps_); }
  /// What the model is told at a step.
  double timestep(std::int64_t step) const { return steps_[step].timestep; }
  bool adds_noise(std::int64_t step) const { return steps_[step].kept_sigma.has_value(); }

  /// The first latents.
  Tensor start(const Tensor& noise) const { return noise * start_factor_; }
  /// The next latents, given the model's output. Steps come in order. Fresh `noise` is needed only
  /// if this step adds any.
  Tensor advance(std::int64_t step, const Tensor& latents, const Tensor& output,
                 const Tensor& noise);

 private:
  struct Call {
    Tensor latents, output;
  };

  /// What the model was given where a step starts, and its blended outputs.
  Call recall(const ScheduleStep& step, const Call& latest);

  std::vector<ScheduleStep> steps_;
  bool predicts_velocity_;
  std::optional<double> clip_range_;
  /// Only for LCM.
  std::optional<double> timestep_scaling_;
  double start_factor_ = 1;
  /// As many as a step looks back on, the latest first.
  std::size_t remembered_ = 1;
  std::vector<Call> calls_;
  Tensor last_estimate_;
};

}  // namespace wick::diffusion
