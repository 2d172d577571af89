#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "core/fail.h"
#include "engine/image/image_model.h"
#include "engine/stopwatch.h"

namespace wick::cli {

void run(const ImageCommand& command) {
  // All that can be refused is, before the weights are fetched.
  check_writable(command.output);
  set_num_threads(command.model.threads);
  const Device device = Device::open(command.model.device);
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  ImageRecipe recipe = ImageRecipe::read(*source);
  ImageOptions options = recipe.complete(command.options);
  ImageModel model(std::move(recipe), *source, {device, command.model.dtype});

  const std::string name = std::filesystem::path(command.output).filename().string();
  options.on_progress = [&](std::int64_t done, std::int64_t steps) {
    report_progress({"making", name, done, steps, "steps"});
  };
  options.on_progress(0, *options.steps);
  const Stopwatch stopwatch;
  const Tensor image = model.generate(command.prompt, options);
  const double seconds = stopwatch.seconds();
  save_png(command.output, image);

  if (command.json) {
    return print_json({{"file", command.output},
                       {"width", *options.width},
                       {"height", *options.height},
                       {"steps", *options.steps},
                       {"guidance", *options.guidance},
                       {"seed", *options.seed},
                       {"seconds", seconds}});
  }
  print(fmt::format("wrote {}: {} x {} pixels from seed {}, in {:.2f} s\n",
                    escape_controls(command.output), *options.width, *options.height, *options.seed,
                    seconds));
}

}  // namespace wick::cli
