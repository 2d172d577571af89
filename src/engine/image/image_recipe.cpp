#include "engine/image/image_recipe.h"

#include <algorithm>
#include <cmath>

#include "core/entropy.h"
#include "core/fail.h"
#include "io/ascii.h"
#include "ops/arguments.h"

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

}  // namespace

ImageScheduler parse_image_scheduler(std::string_view name) {
  if (name == "ddim") return ImageScheduler::ddim;
  if (name == "euler") return ImageScheduler::euler;
  if (ascii::with_underscores(name) == "euler_ancestral") return ImageScheduler::euler_ancestral;
  if (ascii::with_underscores(name) == "dpm_solver") return ImageScheduler::dpm_solver;
  fail("expected the scheduler ddim, euler, euler-ancestral or dpm-solver, but got {}",
       quote(name));
}

bool ImageRecipe::describes(ModelSource& source) {
  return !source.named_file() && !source.is_gguf() && source.find(kPipelineFile);
}

ImageRecipe ImageRecipe::read(ModelSource& source) {
  if (!describes(source)) {
    source.fail_missing(kPipelineFile,
                        "name a Stable Diffusion model in diffusers' layout of folders");
  }
  const auto open = [&](const std::string& file) {
    return ConfigReader::open(source.require(file));
  };
  const ConfigReader index = open(std::string(kPipelineFile));
  if (const std::string type = index.text("_class_name", "");
      type != "StableDiffusionPipeline" && type != "StableDiffusionXLPipeline") {
    index.unsupported("_class_name", type, "StableDiffusionPipeline or StableDiffusionXLPipeline");
  }
  ImageRecipe recipe{
      .unet = diffusion::UnetConfig::read(open("unet/config.json")),
      .autoencoder = diffusion::AutoencoderConfig::read(open("vae/config.json")),
      .schedule = diffusion::ScheduleConfig::read(open("scheduler/scheduler_config.json"))};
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

  // Turbo models are the ones that start from the last timestep, whatever the number of steps.
  const bool is_turbo = schedule.spacing == diffusion::ScheduleConfig::Spacing::trailing;
  if (!options.steps) options.steps = is_turbo ? 4 : 25;
  if (!options.guidance) options.guidance = is_turbo ? 0 : (is_xl() ? 5 : 7.5F);
  if (!options.scheduler) options.scheduler = schedule.scheduler;
  if (!options.seed) options.seed = random_bits() >> 32;  // Short enough to type again.

  const std::int64_t most = std::min(kSteps.max, std::ssize(schedule.sigmas) - 1);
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
