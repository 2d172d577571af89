#include "tasks/image/schedule.h"

#include <algorithm>
#include <cmath>

namespace wick::diffusion {
namespace {

using Spacing = ScheduleConfig::Spacing;
using Steps = std::vector<ScheduleStep>;

/// The share of the image in a latent.
double alpha_at(double sigma) { return 1 / std::sqrt(1 + sigma * sigma); }

bool is_euler(ImageScheduler scheduler) {
  return scheduler == ImageScheduler::euler || scheduler == ImageScheduler::euler_ancestral;
}

Spacing spacing_for(const ScheduleConfig& config, ImageScheduler scheduler) {
  const bool leads = scheduler == ImageScheduler::ddim || scheduler == ImageScheduler::pndm;
  return config.spacing.value_or(leads ? Spacing::leading : Spacing::linspace);
}

/// The noisiest first. Their rounding is diffusers', in which halves go to the even neighbour.
std::vector<double> space_timesteps(const ScheduleConfig& config, ImageScheduler scheduler,
                                    std::int64_t steps) {
  const Spacing spacing = spacing_for(config, scheduler);
  const std::int64_t trained = std::ssize(config.sigmas);
  const auto last = static_cast<double>(trained - 1);
  // DPM-Solver++ counts the end as one more point.
  const std::int64_t points = steps + (scheduler == ImageScheduler::dpm_solver ? 1 : 0);
  const bool rounds = !is_euler(scheduler);
  std::vector<double> timesteps;
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t point = points - 1 - i;
    double t = 0;
    if (spacing == Spacing::leading) {
      const std::int64_t gap = trained / points;
      t = static_cast<double>(point * gap + config.steps_offset);
    } else if (spacing == Spacing::trailing) {
      const double gap = (last + 1) / static_cast<double>(steps);
      t = std::nearbyint(last + 1 - static_cast<double>(i) * gap) - 1;
    } else if (points > 1) {
      t = static_cast<double>(point) * (last / static_cast<double>(points - 1));
    }
    timesteps.push_back(std::clamp(rounds ? std::nearbyint(t) : t, 0.0, last));
  }
  return timesteps;
}

double sigma_at(const std::vector<double>& sigmas, double timestep) {
  const auto below = std::min(static_cast<std::size_t>(timestep), sigmas.size() - 2);
  return std::lerp(sigmas[below], sigmas[below + 1], timestep - static_cast<double>(below));
}

double timestep_at(const std::vector<double>& sigmas, double sigma) {
  const auto above = std::upper_bound(sigmas.begin() + 1, sigmas.end() - 1, sigma);
  const double share = std::log(sigma / above[-1]) / std::log(*above / above[-1]);
  return static_cast<double>(above - sigmas.begin() - 1) + std::clamp(share, 0.0, 1.0);
}

/// Evenly spaced in their seventh roots, after Karras et al.
double karras_sigma(double highest, double lowest, std::int64_t step, std::int64_t steps) {
  constexpr double kRoot = 7;
  const double share =
      static_cast<double>(step) / static_cast<double>(std::max<std::int64_t>(steps - 1, 1));
  return std::pow(std::lerp(std::pow(highest, 1 / kRoot), std::pow(lowest, 1 / kRoot), share),
                  kRoot);
}

/// DDIM's and PNDM's steps all have the same length, whatever the gaps between their timesteps.
Steps plan_strides(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t count) {
  const std::vector<double>& sigmas = config.sigmas;
  const bool ends_clean = config.ends_clean.value_or(scheduler == ImageScheduler::ddim);
  Steps steps;
  for (const double t : space_timesteps(config, scheduler, count)) {
    const std::int64_t next = std::llround(t) - std::ssize(sigmas) / count;
    steps.push_back(
        {t, sigma_at(sigmas, t), next >= 0 ? sigmas[next] : (ends_clean ? 0 : sigmas.front())});
  }
  return steps;
}

/// Adams and Bashforth's method of the fourth order. Until it has as many outputs, Runge and
/// Kutta's method stands in, or else Heun's and then the lower orders.
Steps plan_pndm(const ScheduleConfig& config, std::int64_t count) {
  constexpr std::int64_t kOrder = 4;
  const std::vector<std::vector<double>> by_order = {{1},
                                                     {3. / 2, -1. / 2},
                                                     {23. / 12, -16. / 12, 5. / 12},
                                                     {55. / 24, -59. / 24, 37. / 24, -9. / 24}};
  const Steps strides = plan_strides(config, ImageScheduler::pndm, count);
  const std::int64_t stride = std::ssize(config.sigmas) / count;
  const std::int64_t half_stride = stride / 2;
  const auto level = [&](double t) {
    return sigma_at(config.sigmas,
                    std::clamp(t, 0.0, static_cast<double>(config.sigmas.size() - 1)));
  };
  Steps steps;
  std::vector<std::size_t> first_calls;
  for (std::int64_t i = 0; i < count; ++i) {
    first_calls.push_back(steps.size());
    const double t = strides[i].timestep;
    const double sigma = strides[i].sigma;
    if (config.starts_with_runge_kutta && count >= kOrder && i + 1 < kOrder) {
      const double end = strides[i + 1].timestep;
      const auto half = static_cast<double>(half_stride);
      steps.push_back({t, sigma, level(t - half)});
      steps.push_back(
          {.timestep = end + half, .sigma = sigma, .next_sigma = level(end + half), .lag = 1});
      steps.push_back({.timestep = end + half, .sigma = sigma, .next_sigma = level(end), .lag = 2});
      steps.push_back({.timestep = end,
                       .sigma = sigma,
                       .next_sigma = level(end),
                       .lag = 3,
                       .blend = {1. / 6, 1. / 3, 1. / 3, 1. / 6}});
      continue;
    }
    ScheduleStep& step = steps.emplace_back(strides[i]);
    for (std::int64_t back = 0; const double weight : by_order[std::min(i, kOrder - 1)]) {
      step.blend.resize(steps.size() - first_calls[i - back++]);
      step.blend.back() = weight;
    }
    if (i > 0 || count == 1) continue;
    const double end = strides[1].timestep;
    steps.push_back({.timestep = end,
                     .sigma = level(end + static_cast<double>(stride)),
                     .next_sigma = level(end),
                     .lag = 1,
                     .blend = {0.5, 0.5}});
  }
  return steps;
}

/// LCM goes all the way to the estimate. TCD goes beyond the next level by its authors' share.
Steps plan_distilled(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t count) {
  constexpr float kKeptShare = 0.7F;
  const std::int64_t known = config.distilled_steps;
  const std::int64_t gap = std::ssize(config.sigmas) / known;
  const double spacing = static_cast<double>(known) / static_cast<double>(count);
  const auto timestep = [&](std::int64_t i) -> std::int64_t {
    if (i == count) return 0;
    return (known - static_cast<std::int64_t>(static_cast<double>(i) * spacing)) * gap - 1;
  };
  Steps steps;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t next = timestep(i + 1);
    const auto beyond = static_cast<std::size_t>(kKeptShare * static_cast<float>(next));
    const double kept = scheduler == ImageScheduler::tcd ? config.sigmas[beyond] : 0;
    ScheduleStep step{static_cast<double>(timestep(i)), config.sigmas[timestep(i)], kept};
    if (i + 1 < count) {
      step.next_sigma = config.sigmas[next];
      step.kept_sigma = kept;
    }
    steps.push_back(step);
  }
  return steps;
}

void move_to_karras_sigmas(const ScheduleConfig& config, bool is_dpm, Steps& steps) {
  const std::vector<double>& sigmas = config.sigmas;
  const double highest =
      config.highest_sigma.value_or(is_dpm ? sigmas.back() : steps.front().sigma);
  const double lowest = config.lowest_sigma.value_or(is_dpm ? sigmas.front() : steps.back().sigma);
  for (std::int64_t i = 0; i < std::ssize(steps); ++i) {
    const double sigma = karras_sigma(highest, lowest, i, std::ssize(steps));
    const double t = timestep_at(sigmas, sigma);
    steps[i] = {is_dpm ? std::nearbyint(t) : t, sigma};
  }
}

/// Euler's methods and DPM-Solver++ go from each level to the next.
Steps plan_solver(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t count) {
  const bool is_dpm = scheduler == ImageScheduler::dpm_solver;
  const bool is_ancestral = scheduler == ImageScheduler::euler_ancestral;
  Steps steps;
  for (const double t : space_timesteps(config, scheduler, count)) {
    steps.push_back({t, sigma_at(config.sigmas, t)});
  }
  if (config.has_karras_sigmas && !is_ancestral) move_to_karras_sigmas(config, is_dpm, steps);
  const double end = config.ends_at_lowest_sigma && !is_ancestral ? config.sigmas.front() : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const bool is_last = i + 1 == count;
    const double sigma = steps[i].sigma;
    const double next = steps[i].next_sigma = is_last ? end : steps[i + 1].sigma;
    if (is_ancestral || (is_dpm && config.is_stochastic_solver))
      steps[i].kept_sigma = next * next / sigma;
    const bool is_plain = i == 0 || next == 0 || (is_last && count < config.plain_ending_below);
    if (is_dpm && config.solver_order == 2 && !is_plain && steps[i - 1].sigma > sigma) {
      // To the middle of this step, in log σ.
      steps[i].reach = std::log(sigma / next) / std::log(steps[i - 1].sigma / sigma) / 2;
    }
  }
  return steps;
}

Steps plan(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t count) {
  if (scheduler == ImageScheduler::ddim) return plan_strides(config, scheduler, count);
  if (scheduler == ImageScheduler::pndm) return plan_pndm(config, count);
  return (is_distilled(scheduler) ? plan_distilled : plan_solver)(config, scheduler, count);
}

/// LCM's boundary condition, by which the estimate at timestep 0 would be the latents themselves.
Tensor consistent(const Tensor& estimate, const Tensor& latents, double scaled_timestep) {
  constexpr double kDataVariance = 0.25;
  const double total = scaled_timestep * scaled_timestep + kDataVariance;
  return estimate * (scaled_timestep / std::sqrt(total)) + latents * (kDataVariance / total);
}

}  // namespace

Schedule::Schedule(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t steps)
    : steps_(plan(config, scheduler, steps)), predicts_velocity_(config.predicts_velocity) {
  using enum ImageScheduler;
  if ((scheduler == ddim || scheduler == lcm) && config.clips.value_or(scheduler == ddim)) {
    clip_range_ = config.clip_range;
  }
  if (scheduler == lcm) timestep_scaling_ = config.timestep_scaling;
  if (is_euler(scheduler) && spacing_for(config, scheduler) != Spacing::leading) {
    start_factor_ = steps_.front().sigma * alpha_at(steps_.front().sigma);
  }
  for (const ScheduleStep& step : steps_) remembered_ = std::max(remembered_, step.blend.size());
}

Schedule::Call Schedule::recall(const ScheduleStep& step, const Call& latest) {
  if (remembered_ == 1) return latest;
  // The model writes each output to the same place.
  calls_.insert(calls_.begin(), {latest.latents, latest.output.clone()});
  if (calls_.size() > remembered_) calls_.pop_back();
  Tensor blended = latest.output * step.blend.front();
  for (std::size_t i = 1; i < step.blend.size(); ++i)
    blended.add_(calls_[i].output * step.blend[i]);
  return {calls_[step.lag].latents, blended};
}

Tensor Schedule::advance(std::int64_t step, const Tensor& latents, const Tensor& output,
                         const Tensor& noise) {
  const ScheduleStep& now = steps_[step];
  const auto [origin, prediction] = recall(now, {latents, output});
  const double sigma = now.sigma;
  const double next = now.next_sigma;
  const double alpha = alpha_at(sigma);
  const Tensor estimate = predicts_velocity_ ? origin * alpha - prediction * (sigma * alpha)
                                             : origin / alpha - prediction * sigma;
  Tensor target = now.reach == 0 ? estimate : estimate + (estimate - last_estimate_) * now.reach;
  last_estimate_ = estimate;

  const double kept = now.kept_sigma.value_or(next);
  const Tensor kept_noise = (origin / alpha - target) * (kept / sigma);
  if (clip_range_) target = clamp(target, -*clip_range_, *clip_range_);
  if (timestep_scaling_) target = consistent(target, origin, now.timestep * *timestep_scaling_);
  Tensor result = target + kept_noise;
  if (now.kept_sigma) result = result + noise * std::sqrt(std::max(next * next - kept * kept, 0.0));
  return result * alpha_at(next);
}

}  // namespace wick::diffusion
