#include "models/diffusion/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "wick/ops.h"

namespace wick::diffusion {
namespace {

using Spacing = ScheduleConfig::Spacing;

/// The share of the image in a latent.
double alpha_at(double sigma) { return 1 / std::sqrt(1 + sigma * sigma); }

std::vector<double> read_sigmas(const ConfigReader& json) {
  if (json.has("trained_betas")) json.refuse("trained_betas", "is not supported");
  const std::string kind = json.text("beta_schedule", "linear");
  if (kind != "linear" && kind != "scaled_linear") {
    json.unsupported("beta_schedule", kind, "linear or scaled_linear");
  }
  const double power = kind == "linear" ? 1 : 2;
  const double first = std::pow(json.number("beta_start", {1e-6, 0.1}, 0.0001), 1 / power);
  const double last = std::pow(json.number("beta_end", {1e-6, 0.1}, 0.02), 1 / power);
  std::vector<double> sigmas(json.integer("num_train_timesteps", {2, 4000}, 1000));
  double signal = 1;
  for (std::size_t t = 0; t < sigmas.size(); ++t) {
    const double share = static_cast<double>(t) / static_cast<double>(sigmas.size() - 1);
    // Models were trained with these two rounded to f32.
    signal *= static_cast<float>(1 - std::pow(std::lerp(first, last, share), power));
    const double rounded = std::max(static_cast<float>(signal), std::numeric_limits<float>::min());
    sigmas[t] = std::sqrt((1 - rounded) / rounded);
  }
  return sigmas;
}

/// The noisiest first. Their rounding is diffusers', in which halves go to the even neighbour.
std::vector<double> space_timesteps(const ScheduleConfig& config, ImageScheduler scheduler,
                                    Spacing spacing, std::int64_t steps) {
  const std::int64_t trained = std::ssize(config.sigmas);
  const auto last = static_cast<double>(trained - 1);
  // DPM-Solver++ counts the end as one more point.
  const std::int64_t points = steps + (scheduler == ImageScheduler::dpm_solver ? 1 : 0);
  const bool rounds = scheduler == ImageScheduler::ddim || scheduler == ImageScheduler::dpm_solver;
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

}  // namespace

ScheduleConfig ScheduleConfig::read(const ConfigReader& json) {
  for (const char* key : {"rescale_betas_zero_snr", "thresholding", "use_exponential_sigmas",
                          "use_beta_sigmas", "use_lu_lambdas", "use_flow_sigmas"}) {
    if (json.flag(key, false)) json.refuse(key, "is not supported; set it to false to do without");
  }
  const std::string prediction = json.text("prediction_type", "epsilon");
  if (prediction != "epsilon" && prediction != "v_prediction") {
    json.unsupported("prediction_type", prediction, "epsilon or v_prediction");
  }
  ScheduleConfig config{.sigmas = read_sigmas(json),
                        .steps_offset = json.integer("steps_offset", {0, 1}, 1),
                        .predicts_velocity = prediction == "v_prediction",
                        .has_karras_sigmas = json.flag("use_karras_sigmas", false),
                        .ddim_ends_clean = json.flag("set_alpha_to_one", true)};

  const std::string name = json.text("_class_name", "");
  if (name == "DDIMScheduler") config.scheduler = ImageScheduler::ddim;
  if (name == "EulerDiscreteScheduler") config.scheduler = ImageScheduler::euler;
  if (name == "EulerAncestralDiscreteScheduler") config.scheduler = ImageScheduler::euler_ancestral;

  const std::string spacing = json.text("timestep_spacing", "");
  if (spacing == "linspace") config.spacing = Spacing::linspace;
  if (spacing == "leading") config.spacing = Spacing::leading;
  if (spacing == "trailing") config.spacing = Spacing::trailing;
  if (!spacing.empty() && !config.spacing) {
    json.unsupported("timestep_spacing", spacing, "linspace, leading or trailing");
  }
  return config;
}

Schedule::Schedule(const ScheduleConfig& config, ImageScheduler scheduler, std::int64_t steps)
    : scheduler_(scheduler), predicts_velocity_(config.predicts_velocity) {
  using enum ImageScheduler;
  const std::vector<double>& sigmas = config.sigmas;
  const Spacing spacing =
      config.spacing.value_or(scheduler == ddim ? Spacing::leading : Spacing::linspace);
  for (const double t : space_timesteps(config, scheduler, spacing, steps)) {
    steps_.push_back({.timestep = t, .sigma = sigma_at(sigmas, t)});
  }
  if (config.has_karras_sigmas && (scheduler == euler || scheduler == dpm_solver)) {
    const double highest = scheduler == euler ? steps_.front().sigma : sigmas.back();
    const double lowest = scheduler == euler ? steps_.back().sigma : sigmas.front();
    for (std::int64_t i = 0; i < steps; ++i) {
      const double sigma = karras_sigma(highest, lowest, i, steps);
      const double t = timestep_at(sigmas, sigma);
      steps_[i] = {.timestep = scheduler == euler ? t : std::nearbyint(t), .sigma = sigma};
    }
  }

  for (std::int64_t i = 0; i < steps; ++i) {
    if (scheduler == ddim) {
      const std::int64_t next = std::llround(steps_[i].timestep) - std::ssize(sigmas) / steps;
      steps_[i].next_sigma =
          next >= 0 ? sigmas[next] : (config.ddim_ends_clean ? 0 : sigmas.front());
    } else if (i + 1 < steps) {
      steps_[i].next_sigma = steps_[i + 1].sigma;
    }
  }
  if ((scheduler == euler || adds_noise()) && spacing != Spacing::leading) {
    start_factor_ = steps_.front().sigma * alpha_at(steps_.front().sigma);
  }
}

Tensor Schedule::advance(std::int64_t step, const Tensor& latents, const Tensor& output,
                         const Tensor& noise) {
  const auto [timestep, sigma, next] = steps_[step];
  const double alpha = alpha_at(sigma);
  const Tensor estimate = predicts_velocity_ ? latents * alpha - output * (sigma * alpha)
                                             : latents / alpha - output * sigma;
  Tensor target = estimate;
  if (scheduler_ == ImageScheduler::dpm_solver) {
    // The line through the last two estimates, in log σ, is followed to the middle of this step.
    if (step > 0 && next > 0 && steps_[step - 1].sigma > sigma) {
      const double reach = std::log(sigma / next) / std::log(steps_[step - 1].sigma / sigma) / 2;
      target = estimate + (estimate - last_estimate_) * reach;
    }
    last_estimate_ = estimate;
  }
  // An ancestral step goes further down, and makes up for that with fresh noise.
  const double kept = adds_noise() ? next * next / sigma : next;
  Tensor result = target + (latents / alpha - target) * (kept / sigma);
  if (adds_noise()) result = result + noise * std::sqrt(std::max(next * next - kept * kept, 0.0));
  return result * alpha_at(next);
}

}  // namespace wick::diffusion
