#include "tasks/image/image_recipe.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/entropy.h"
#include "core/fail.h"
#include "io/ascii.h"
#include "ops/arguments.h"
#include "tasks/checkpoint.h"

namespace wick {
namespace {

constexpr std::string_view kPipelineFile = "model_index.json";

void check_parts_fit(const ImageRecipe& recipe, const std::string& name) {
  const auto expect = [&](bool fits, std::string_view what) {
    if (!fits) fail("{}: {} do not belong together; download the model again", quote(name), what);
  };
  std::int64_t width = 0;
  for (const auto& [folder, config, tokenizer] : recipe.encoders) {
    expect(tokenizer.vocabulary() <= config.vocabulary, folder + " and its tokenizer");
    expect(config.positions == recipe.encoders.front().config.positions, "the text encoders");
    width += config.width;
  }
  expect(
      width == recipe.unet.text_width &&
          (!recipe.is_xl() || recipe.unet.pooled_width == recipe.encoders.back().config.projection),
      "the text encoder and the UNet");
  expect(recipe.unet.latent_channels == recipe.autoencoder.latent_channels, "the VAE and the UNet");
}

/// Before 0.9, diffusers saved a sample_size that it did not use, and that its pipeline now raises.
std::int64_t corrected_sample_size(const Config& json, std::int64_t stated) {
  const std::string version = json.text("_diffusers_version", "");
  int minor = 0;
  if (!version.starts_with("0.")) return stated;
  std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  return minor < 9 ? std::max<std::int64_t>(stated, 64) : stated;
}

/// No file tells these from the many other models whose timesteps are spaced like theirs.
bool names_turbo_model(std::string_view name) {
  const std::string lower = ascii::lower(name);
  return lower.find("sd-turbo") != std::string::npos ||
         lower.find("sdxl-turbo") != std::string::npos;
}

}  // namespace

bool ImageRecipe::describes(ModelSource& source) {
  return !source.named_file() && !source.is_gguf() && source.find(kPipelineFile);
}

ImageRecipe ImageRecipe::read(ModelSource& source) {
  for (const char* folder : {"", "unet/", "text_encoder/", "text_encoder_2/"}) {
    refuse_adapter(source, folder);
  }
  if (!describes(source)) {
    source.fail_missing(kPipelineFile,
                        "name a Stable Diffusion model in diffusers' layout of folders");
  }
  const auto open = [&](const std::string& file) { return Config::open(source.require(file)); };
  const Config index = open(std::string(kPipelineFile));
  if (const std::string type = index.text("_class_name", "");
      type != "StableDiffusionPipeline" && type != "StableDiffusionXLPipeline") {
    index.unsupported("_class_name", type, "StableDiffusionPipeline or StableDiffusionXLPipeline");
  }
  const Config unet_json = open("unet/config.json");
  diffusion::UnetConfig unet = diffusion::UnetConfig::read(unet_json);
  const bool is_xl = unet.size_width > 0;
  if (!is_xl) unet.sample_size = corrected_sample_size(unet_json, unet.sample_size);
  // A library and a class.
  const std::vector<std::string> scheduler = index.texts("scheduler");
  ImageRecipe recipe{.unet = std::move(unet),
                     .autoencoder = diffusion::AutoencoderConfig::read(open("vae/config.json")),
                     .schedule = diffusion::ScheduleConfig::read(
                         open("scheduler/scheduler_config.json"),
                         scheduler.empty() ? "" : scheduler.back(), is_xl)};
  recipe.is_turbo = names_turbo_model(source.name()) &&
                    recipe.schedule.spacing == diffusion::ScheduleConfig::Spacing::trailing;
  recipe.has_zero_negative = recipe.is_xl() && index.flag("force_zeros_for_empty_prompt", true);
  for (const std::string suffix : {"", "_2"}) {
    const std::string folder = "text_encoder" + suffix;
    recipe.encoders.push_back({folder, diffusion::ClipConfig::read(open(folder + "/config.json")),
                               PromptTokenizer(source, "tokenizer" + suffix)});
    if (!recipe.is_xl()) break;
  }
  check_parts_fit(recipe, source.name());
  return recipe;
}

ImageOptions ImageRecipe::complete(ImageOptions options) const {
  const std::int64_t scale = autoencoder.scale();
  const std::int64_t width =
      options.width.emplace(options.width.value_or(unet.sample_size * scale));
  const std::int64_t height =
      options.height.emplace(options.height.value_or(unet.sample_size * scale));
  for (const std::int64_t side : {width, height}) {
    if (side >= scale && side <= kMaxSide && side % scale == 0) continue;
    fail(
        "image: this model cannot make {} x {} pixels; each side has to be a multiple of {}, up to "
        "{}",
        width, height, scale, kMaxSide);
  }
  if (options.noise.defined()) {
    Argument("image", "noise", options.noise)
        .real()
        .shape({unet.latent_channels, height / scale, width / scale},
               "[channels, height, width] of the latents");
  }

  options.scheduler = schedule.choose(options.scheduler);
  const bool is_distilled = diffusion::is_distilled(*options.scheduler);
  const bool takes_few_steps = is_turbo || is_distilled;
  if (!options.steps) options.steps = takes_few_steps ? 4 : 25;
  if (!options.guidance) options.guidance = takes_few_steps ? 0 : (is_xl() ? 5 : 7.5F);
  if (!options.seed) options.seed = random_bits() >> 32;  // Short enough to type again.

  const std::int64_t most = std::min(
      kSteps.max, is_distilled ? schedule.distilled_steps : std::ssize(schedule.sigmas) - 1);
  if (*options.steps < kSteps.min || *options.steps > most) {
    fail("image: steps must be from {} to {}, but is {}", kSteps.min, most, *options.steps);
  }
  if (const float guidance = *options.guidance;
      std::isnan(guidance) || guidance < kGuidance.min || guidance > kGuidance.max) {
    fail("image: guidance must be from {} to {}, but is {}", kGuidance.min, kGuidance.max,
         guidance);
  }
  return options;
}

}  // namespace wick
