#include "tasks/image/image_model.h"

#include <array>

#include "core/backend.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/noise.h"
#include "formats/shard_index.h"
#include "wick/autograd.h"
#include "wick/random.h"

namespace wick {
namespace {

/// The files that may hold a part's weights, in the order of preference.
std::vector<std::string> weight_files_in(const std::string& folder, DType dtype) {
  const bool is_text = folder.starts_with("text_encoder");
  const std::string stem = is_text ? "model" : "diffusion_pytorch_model";
  const std::string old_stem = is_text ? "pytorch_model" : stem;
  std::vector<std::string> files;
  for (const auto& [name, extension] : {std::pair(stem, "safetensors"), {old_stem, "bin"}}) {
    const std::string path = fmt::format("{}/{}", folder, name);
    const std::array full = {fmt::format("{}.{}", path, extension),
                             fmt::format("{}.{}.index.json", path, extension)};
    // diffusers has put the variant in two places in an index's name.
    const std::array half = {fmt::format("{}.fp16.{}", path, extension),
                             fmt::format("{}.{}.index.fp16.json", path, extension),
                             fmt::format("{}.{}.fp16.index.json", path, extension)};
    files.insert(files.end(), full.begin(), full.end());
    // The smaller files serve as well, unless the model runs in f32.
    files.insert(files.end() - (dtype == DType::f32 ? 0 : std::ssize(full)), half.begin(),
                 half.end());
  }
  return files;
}

}  // namespace

Weights ImageModel::open_part(ModelSource& source, const std::string& folder, DType dtype) {
  const std::vector<std::string> files = weight_files_in(folder, dtype);
  for (const std::string& file : files) {
    if (const auto path = source.find(file)) {
      if (file.ends_with(".json")) {
        for (const std::string& shard : shard_files(*path))
          source.find(fmt::format("{}/{}", folder, shard));
      }
      Weights weights = map_weights(*path, quote(source.name() + "/" + folder), {device_, dtype});
      files_.add(files_of(weights));
      return weights;
    }
  }
  source.fail_missing(listed(files, " or "), "download the weights");
}

ImageModel::ImageModel(ImageRecipe recipe, ModelSource& source, const LoadTarget& target)
    : recipe_(std::move(recipe)),
      device_(target.device),
      dtype_(target.dtype.value_or(Backend::of(device_).compute_dtype(DType::f16))),
      unet_(recipe_.unet.build(open_part(source, "unet", dtype_))),
      // Its activations outgrow f16, in SDXL always.
      decoder_(recipe_.autoencoder.build(
          open_part(source, "vae", dtype_ == DType::f16 ? DType::bf16 : dtype_))) {
  for (const ImageRecipe::TextEncoder& encoder : recipe_.encoders) {
    encoders_.push_back(encoder.config.build(open_part(source, encoder.folder, dtype_),
                                             /*projects=*/!encoders_.empty()));
  }
}

void ImageModel::prepare(const Shape& latents) {
  if (runner_ && output_.shape() == latents) return;
  runner_.reset();
  const std::int64_t batch = latents[0];
  const std::int64_t tokens = recipe_.encoders.front().config.positions;
  inputs_ = {.latents = zeros(latents, dtype_, device_),
             .timesteps = zeros({batch}, DType::f32, device_),
             .text = zeros({batch, tokens, recipe_.unet.text_width}, dtype_, device_),
             .pooled_text = zeros({batch, recipe_.unet.pooled_width}, dtype_, device_),
             .sizes = zeros({batch, 6}, DType::f32, device_)};
  output_ = zeros(latents, DType::f32, device_);
  const Tensor ids = zeros({1, tokens}, DType::i32, device_);
  runner_.emplace(
      device_, [this](const LatentShape& /*shape*/) { output_.copy_(unet_->forward(inputs_)); },
      std::vector<LatentShape>{{latents}},
      [&] {
        for (const auto& encoder : encoders_) encoder->forward(ids);
        decoder_->forward(output_.narrow(0, 0, 1));
      });
}

void ImageModel::encode_text(std::string_view text, std::int64_t row) const {
  Tensors parts;
  for (std::size_t i = 0; i < encoders_.size(); ++i) {
    const std::int64_t length = recipe_.encoders[i].config.positions;
    const PromptTokenizer::Prompt prompt = recipe_.encoders[i].tokenizer.encode(text, length);
    if (i == 0 && prompt.dropped > 0) {
      warn("the model reads {} tokens of a {}prompt, so the last {} are left out", length - 2,
           row > 0 ? "negative " : "", prompt.dropped);
    }
    const auto states = encoders_[i]->forward(Tensor::from(prompt.ids, {1, length}, device_));
    parts.push_back(recipe_.is_xl() ? states.penultimate : states.last);
    if (i == 0) continue;
    inputs_.pooled_text.narrow(0, row, 1).copy_(
        encoders_[i]->pool(states.last.select(1, prompt.end)));
  }
  inputs_.text.narrow(0, row, 1).copy_(cat(parts, -1));
}

Tensor ImageModel::denoise(const ImageOptions& options) const {
  const Shape shape = {output_.size(3), output_.size(1), output_.size(2)};
  const auto as_latents = [&](const Tensor& x) {
    return x.to(device_).to(DType::f32).permute({1, 2, 0}).unsqueeze(0).contiguous();
  };
  const auto draw = [&](std::int64_t count) {
    return as_latents(randn(shape, noise::stream_key(*options.seed, count), DType::f32, device_));
  };

  diffusion::Schedule schedule(recipe_.schedule, *options.scheduler, *options.steps);
  Tensor latents = schedule.start(options.noise.defined() ? as_latents(options.noise) : draw(0));
  for (std::int64_t step = 0; step < schedule.size(); ++step) {
    poll_interrupt();
    inputs_.latents.copy_(latents);
    inputs_.timesteps.fill_(schedule.timestep(step));
    runner_->run({output_.shape()});
    files_.check();
    Tensor guided = output_.narrow(0, 0, 1);
    if (output_.size(0) > 1) {
      const Tensor negative = output_.narrow(0, 1, 1);
      guided = negative + (guided - negative) * *options.guidance;
    }
    latents = schedule.advance(step, latents, guided,
                               schedule.adds_noise(step) ? draw(step + 1) : Tensor());
    const std::int64_t done = step + 1 - (schedule.size() - *options.steps);
    if (!options.on_progress || done < 1) continue;
    device_.synchronize();
    options.on_progress(done, *options.steps);
  }
  return latents;
}

Tensor ImageModel::generate(std::string_view prompt, const ImageOptions& given) {
  const ImageOptions options = recipe_.complete(given);
  const bool is_guided = *options.guidance > 1;
  if (!is_guided && !options.negative_prompt.value_or("").empty()) {
    warn("a negative prompt has no effect unless the guidance is above 1");
  }
  const std::lock_guard turn(mutex_);
  const NoGrad inference;
  const std::int64_t scale = recipe_.autoencoder.scale();
  const std::int64_t height = *options.height;
  const std::int64_t width = *options.width;
  prepare({is_guided ? 2 : 1, height / scale, width / scale, recipe_.unet.latent_channels});

  inputs_.sizes.copy_(Tensor::from<std::int64_t>({height, width, 0, 0, height, width}, {6}));
  encode_text(prompt, 0);
  if (is_guided && recipe_.has_zero_negative && !options.negative_prompt) {
    for (const Tensor& text : {inputs_.text, inputs_.pooled_text}) text.select(0, 1).fill_(0);
  } else if (is_guided) {
    encode_text(options.negative_prompt.value_or(""), 1);
  }

  const Tensor pixels = decoder_->forward(denoise(options)).squeeze(0);
  files_.check();
  if (!all(isfinite(pixels)).item<bool>()) {
    fail("image: the model's output is not finite in {}; {}", dtype_,
         dtype_ == DType::f16 ? "use bf16 or f32" : "its weights may be damaged");
  }
  return clamp(pixels / 2 + 0.5, 0, 1).to(Device::cpu());
}

ImageGenerator::ImageGenerator(std::string_view model, const ImageGeneratorOptions& options) {
  const Device device = options.device ? *options.device : Device::open("auto");
  const auto source = ModelSource::open(model, options.hub);
  model_ = std::make_unique<ImageModel>(ImageRecipe::read(*source), *source,
                                        LoadTarget{device, options.dtype});
}

ImageGenerator::~ImageGenerator() = default;
ImageGenerator::ImageGenerator(ImageGenerator&&) noexcept = default;
ImageGenerator& ImageGenerator::operator=(ImageGenerator&&) noexcept = default;

Tensor ImageGenerator::generate(std::string_view prompt, const ImageOptions& options) {
  return model_->generate(prompt, options);
}

}  // namespace wick
