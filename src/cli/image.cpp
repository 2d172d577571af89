#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "core/stopwatch.h"
#include "io/output_guard.h"
#include "tasks/image/image_model.h"

namespace wick::cli {

void add_flags(Syntax& syntax, ImageCommand& command) {
  add_model_flags(syntax, command.model,
                  "A Stable Diffusion model: a Hugging Face id, or a diffusers folder");
  ImageOptions& options = command.options;
  Flags flags = syntax.under("Image (defaults suit the model)");
  flags.text("-p,--prompt", "TEXT", command.prompt, "What to show").require();
  flags.text("--negative-prompt", "TEXT", options.negative_prompt, "What to steer away from");
  flags.value("--size", "WxH", "In pixels, such as 768x512, or 512 for a square",
              [&](const std::string& text) {
                std::tie(options.width, options.height) = parse_image_size(text);
              });
  flags.count("--steps", options.steps, ImageRecipe::kSteps, "More are slower, and finer");
  flags.number("--guidance", options.guidance, ImageRecipe::kGuidance,
               "How closely to follow the prompt; up to 1 is none");
  flags.parsed("--scheduler", "NAME", options.scheduler, parse_image_scheduler,
               image_scheduler_names());
  flags.parsed("--seed", "N", options.seed, parse_seed,
               "Makes the image repeatable (default: random)");
  syntax.under("Output").parsed("-o,--output", "FILE", command.output, parse_png_name,
                                "The PNG file to write (default: out.png, or else out-1.png...)");
}

void run(const ImageCommand& command) {
  // Asked again for saving, since another run may have taken the name by then.
  const auto choose_output = [&] {
    return command.output.value_or(unused_path("out.png").string());
  };
  // All that can be refused is, before the weights are fetched.
  check_output(choose_output(), kPngOutput);
  set_num_threads(command.model.threads);
  const Device device = Device::open(command.model.device);
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  ImageRecipe recipe = ImageRecipe::read(*source);
  ImageOptions options = recipe.complete(command.options);
  ImageModel model(std::move(recipe), *source, {device, command.model.dtype});

  const std::string name = std::filesystem::path(choose_output()).filename().string();
  options.on_progress = [&](std::int64_t done, std::int64_t steps) {
    report_progress({"making", name, done, steps, "steps"});
  };
  options.on_progress(0, *options.steps);
  const Stopwatch stopwatch;
  const Tensor image = model.generate(command.prompt, options);
  const double seconds = stopwatch.seconds();
  const std::string output = choose_output();
  save_png(output, image);

  if (command.json) {
    return print_json({{"file", output},
                       {"width", *options.width},
                       {"height", *options.height},
                       {"steps", *options.steps},
                       {"guidance", *options.guidance},
                       {"seed", *options.seed},
                       {"seconds", seconds}});
  }
  print_summary(output, fmt::format("wrote {}: {} x {} pixels from seed {}, in {:.2f} s",
                                    escape_controls(output), *options.width, *options.height,
                                    *options.seed, seconds));
}

}  // namespace wick::cli
