// diffusion_driver FOLDER DEVICE INPUTS OUTPUTS: runs each part of a pipeline in f32, on the
// tensors in one safetensors file, and writes the results to another. Images have their channels
// last.
#include <cstdio>

#include "core/fail.h"
#include "tasks/image/image_model.h"
#include "wick/safetensors.h"

namespace wick {
namespace {

void run_parts(const char* folder, Device device, const char* input_file, const char* output_file) {
  const auto source = ModelSource::open(folder);
  const ImageRecipe recipe = ImageRecipe::read(*source);
  const ImageModel model(recipe, *source, {device, DType::f32});
  TensorMap in = load_safetensors(input_file);
  for (auto& [name, tensor] : in) tensor = tensor.to(device);

  TensorMap out;
  const std::vector<std::uint8_t> prompt = in.at("prompt").to_vector<std::uint8_t>();
  for (std::size_t i = 0; i < recipe.encoders.size(); ++i) {
    const std::int64_t length = recipe.encoders[i].config.positions;
    const auto tokens =
        recipe.encoders[i].tokenizer.encode(std::string(prompt.begin(), prompt.end()), length);
    const Tensor ids = out[fmt::format("ids.{}", i)] =
        Tensor::from(tokens.ids, {1, length}, device);
    const auto [penultimate, last] = model.text_encoder(i).forward(ids);
    out[fmt::format("penultimate.{}", i)] = penultimate;
    out[fmt::format("last.{}", i)] = last;
    if (i > 0) out["pooled"] = model.text_encoder(i).pool(last.select(1, tokens.end));
  }
  out["unet"] = model.unet().forward(
      {in.at("latents"), in.at("timesteps"), in.at("text"), in["pooled_text"], in["sizes"]});
  out["vae"] = model.decoder().forward(in.at("latents"));

  // Each scheduler is given the same outputs of a model, and the same fresh noise.
  const Tensor outputs = in.at("outputs");
  for (const char* name :
       {"ddim", "pndm", "euler", "euler-ancestral", "dpm-solver", "lcm", "tcd"}) {
    diffusion::Schedule schedule(recipe.schedule, parse_image_scheduler(name), outputs.size(0));
    Tensors path = {schedule.start(in.at("start"))};
    std::vector<double> timesteps;
    for (std::int64_t step = 0; step < schedule.size(); ++step) {
      timesteps.push_back(schedule.timestep(step));
      const std::int64_t row = step % outputs.size(0);
      path.push_back(schedule.advance(step, path.back(), outputs.select(0, row),
                                      in.at("noise").select(0, row)));
    }
    out[fmt::format("{}.path", name)] = stack(path);
    out[fmt::format("{}.timesteps", name)] = Tensor::from(timesteps, {schedule.size()});
  }
  save_safetensors(output_file, out);
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  wick::run_parts(argv[1], wick::Device::open(argv[2]), argv[3], argv[4]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
