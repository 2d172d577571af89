#include "tasks/image/schedule_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "io/ascii.h"

namespace wick {
namespace {

struct SchedulerName {
  ImageScheduler scheduler;
  std::string_view name;
  std::string_view class_name;
};

constexpr auto kSchedulerNames = std::to_array<SchedulerName>({
    {ImageScheduler::ddim, "ddim", "DDIMScheduler"},
    {ImageScheduler::pndm, "pndm", "PNDMScheduler"},
    {ImageScheduler::euler, "euler", "EulerDiscreteScheduler"},
    {ImageScheduler::euler_ancestral, "euler-ancestral", "EulerAncestralDiscreteScheduler"},
    {ImageScheduler::dpm_solver, "dpm-solver", "DPMSolverMultistepScheduler"},
    {ImageScheduler::lcm, "lcm", "LCMScheduler"},
    {ImageScheduler::tcd, "tcd", "TCDScheduler"},
});

}  // namespace

ImageScheduler parse_image_scheduler(std::string_view name) {
  for (const SchedulerName& known : kSchedulerNames) {
    if (ascii::with_underscores(name) == ascii::with_underscores(known.name))
      return known.scheduler;
  }
  fail("expected a scheduler ({}), but got {}", image_scheduler_names(), quote(name));
}

std::string image_scheduler_names() { return listed(kSchedulerNames, ", ", &SchedulerName::name); }

}  // namespace wick

namespace wick::diffusion {
namespace {

/// Other solvers for the same noise levels, so that a supported one can take their place.
constexpr auto kReplaceableClasses = std::to_array<std::string_view>(
    {"DDPMScheduler", "DEISMultistepScheduler", "DPMSolverSDEScheduler",
     "DPMSolverSinglestepScheduler", "HeunDiscreteScheduler", "KDPM2AncestralDiscreteScheduler",
     "KDPM2DiscreteScheduler", "LMSDiscreteScheduler", "SASolverScheduler",
     "UniPCMultistepScheduler"});

std::optional<ImageScheduler> scheduler_of(std::string_view class_name) {
  const auto found = std::ranges::find(kSchedulerNames, class_name, &SchedulerName::class_name);
  return found == kSchedulerNames.end() ? std::nullopt : std::optional(found->scheduler);
}

/// The first of the choices is the default.
std::string read_choice(const Config& json, std::string_view key,
                        std::initializer_list<std::string_view> choices) {
  std::string value = json.text(key, *choices.begin());
  if (std::ranges::count(choices, value) == 0)
    json.unsupported(key, value, listed(choices, " or "));
  return value;
}

std::vector<double> read_sigmas(const Config& json, bool is_distilled) {
  if (json.has("trained_betas")) json.refuse("trained_betas", "is not supported");
  const std::string kind = json.text("beta_schedule", is_distilled ? "scaled_linear" : "linear");
  if (kind != "linear" && kind != "scaled_linear") {
    json.unsupported("beta_schedule", kind, "linear or scaled_linear");
  }
  const double power = kind == "linear" ? 1 : 2;
  const double first =
      std::pow(json.number("beta_start", {1e-6, 0.1}, is_distilled ? 0.00085 : 0.0001), 1 / power);
  const double last =
      std::pow(json.number("beta_end", {1e-6, 0.1}, is_distilled ? 0.012 : 0.02), 1 / power);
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

std::optional<ScheduleConfig::Spacing> read_spacing(const Config& json) {
  using enum ScheduleConfig::Spacing;
  constexpr std::string_view kKey = "timestep_spacing";
  if (!json.has(kKey)) return std::nullopt;
  const std::string name = read_choice(json, kKey, {"linspace", "leading", "trailing"});
  return name == "linspace" ? linspace : name == "leading" ? leading : trailing;
}

void read_solver_keys(const Config& json, ScheduleConfig& config) {
  const auto sigma = [&](std::string_view key) {
    return json.has(key) ? std::optional(json.number(key, {1e-6, 1e6})) : std::nullopt;
  };
  config.has_karras_sigmas = json.flag("use_karras_sigmas", false);
  config.lowest_sigma = sigma("sigma_min");
  config.highest_sigma = sigma("sigma_max");
  config.ends_at_lowest_sigma =
      read_choice(json, "final_sigmas_type", {"zero", "sigma_min"}) == "sigma_min";
  config.solver_order = json.integer("solver_order", {1, 16}, 2);
  config.is_stochastic_solver = json.text("algorithm_type", "") == "sde-dpmsolver++";
  if (json.flag("lower_order_final", true)) config.plain_ending_below = 15;
  if (json.flag("euler_at_final", false)) config.plain_ending_below = std::ssize(config.sigmas);
}

void check_dpm_solver(const ScheduleConfig& config) {
  const Config& json = config.json;
  // diffusers takes the values that DEIS and UniPC leave behind for the first of each list.
  read_choice(json, "algorithm_type", {"dpmsolver++", "sde-dpmsolver++", "deis"});
  read_choice(json, "solver_type", {"midpoint", "logrho", "bh1", "bh2"});
  if (config.solver_order > 2) {
    json.unsupported("solver_order", std::to_string(config.solver_order), "an order of 1 or 2");
  }
  constexpr std::string_view kClipped = "lambda_min_clipped";
  // Its usual -Infinity is read as a string.
  if (json.has(kClipped) && !json.is_text(kClipped) &&
      json.number(kClipped, {std::numeric_limits<double>::lowest(), 1e6}) >
          -std::log(config.sigmas.back())) {
    json.refuse(kClipped, "leaves out timesteps, which is not supported; remove it to do without");
  }
}

}  // namespace

ScheduleConfig ScheduleConfig::read(const Config& json, std::string_view usual_class, bool is_xl) {
  const std::string name = json.text("_class_name", usual_class);
  const std::optional<ImageScheduler> own = scheduler_of(name);
  if (!own && std::ranges::count(kReplaceableClasses, name) == 0) {
    json.unsupported("_class_name", name,
                     "one of " + listed(kSchedulerNames, ", ", &SchedulerName::class_name));
  }
  for (const char* key : {"rescale_betas_zero_snr", "thresholding", "use_exponential_sigmas",
                          "use_beta_sigmas", "use_lu_lambdas", "use_flow_sigmas"}) {
    if (json.flag(key, false)) json.refuse(key, "is not supported; set it to false to do without");
  }
  const auto stated = [&](std::string_view key) {
    return json.has(key) ? std::optional(json.flag(key, false)) : std::nullopt;
  };
  ScheduleConfig config{
      .json = json,
      .class_name = name,
      .sigmas = read_sigmas(json, own && is_distilled(*own)),
      .spacing = read_spacing(json),
      .steps_offset = is_xl ? json.integer("steps_offset", {0, 1}, 0) : 1,
      .predicts_velocity =
          read_choice(json, "prediction_type", {"epsilon", "v_prediction"}) == "v_prediction",
      .ends_clean = stated("set_alpha_to_one"),
      .clips = is_xl ? stated("clip_sample") : false,
      .clip_range = json.number("clip_sample_range", {0, 1e6}, 1),
      .starts_with_runge_kutta = !json.flag("skip_prk_steps", false),
      .timestep_scaling = json.number("timestep_scaling", {0, 1e6}, 10)};
  const std::int64_t trained = std::ssize(config.sigmas);
  config.distilled_steps =
      json.integer("original_inference_steps", {1, trained}, std::min<std::int64_t>(50, trained));
  read_solver_keys(json, config);
  return config;
}

ImageScheduler ScheduleConfig::choose(std::optional<ImageScheduler> asked) const {
  const std::optional<ImageScheduler> scheduler = asked ? asked : scheduler_of(class_name);
  if (!scheduler) {
    json.refuse(
        "_class_name",
        fmt::format(
            "is {}, which is not supported; choose a scheduler in its place, such as dpm-solver",
            quote(class_name)));
  }
  if (scheduler == ImageScheduler::dpm_solver) check_dpm_solver(*this);
  if (scheduler == ImageScheduler::euler) {
    read_choice(json, "interpolation_type", {"linear"});
    if (predicts_velocity) read_choice(json, "timestep_type", {"discrete"});
  }
  return *scheduler;
}

}  // namespace wick::diffusion
