#include "models/diffusion/unet.h"

#include <cmath>

namespace wick::diffusion {
namespace {

/// From f32 [...] to [..., width]: the cosines at falling frequencies, and then the sines.
Tensor sinusoids(const Tensor& values, std::int64_t width, DType dtype) {
  constexpr double kLongestPeriod = 10000;
  const std::int64_t half = width / 2;
  const Tensor exponents = arange(half, DType::f32, values.device()) * -std::log(kLongestPeriod);
  const Tensor angles = values.unsqueeze(-1) * exp(exponents / half);
  return cat({cos(angles), sin(angles)}, -1).to(dtype);
}

template <typename T>
T take_last(std::vector<T>& items) {
  T last = std::move(items.back());
  items.pop_back();
  return last;
}

}  // namespace

Unet::Mlp::Mlp(const Weights& weights, std::int64_t inputs, std::int64_t width)
    : first(basic::Linear::load(weights / "linear_1", inputs, width)),
      second(basic::Linear::load(weights / "linear_2", width, width)) {}

Tensor Unet::Block::operator()(const Tensor& x, const Tensor& time, const Tensor& text) const {
  const Tensor h = residual(x, time);
  return transformer ? (*transformer)(h, text) : h;
}

Unet::Block Unet::load_block(const Weights& stage, std::int64_t index, std::int64_t inputs,
                             const UnetConfig::Level& level, bool attends) const {
  const std::string name = std::to_string(index);
  Block block{
      {stage / "resnets" / name, inputs, level.channels, config_.norm, config_.time_width()}};
  if (attends) {
    block.transformer.emplace(
        stage / "attentions" / name,
        ImageTransformer::Config{level.channels, level.heads, level.transformer_layers,
                                 config_.text_width, config_.norm.groups, config_.has_linear_ends});
  }
  return block;
}

Unet::Unet(const UnetConfig& config, const Weights& weights)
    : config_(config),
      time_(weights / "time_embedding", config.levels.front().channels, config.time_width()),
      in_(weights / "conv_in", config.latent_channels, config.levels.front().channels),
      out_norm_(weights / "conv_norm_out", config.levels.front().channels, config.norm),
      out_(weights / "conv_out", config.levels.front().channels, config.latent_channels) {
  if (config.size_width > 0) {
    added_time_.emplace(weights / "add_embedding", config.pooled_width + 6 * config.size_width,
                        config.time_width());
  }
  std::int64_t channels = config.levels.front().channels;
  std::vector<std::int64_t> skipped = {channels};

  for (const UnetConfig::Level& level : config.levels) {
    const Weights stored = weights / "down_blocks" / std::to_string(down_.size());
    Stage& stage = down_.emplace_back();
    for (std::int64_t i = 0; i < config.blocks_per_level; ++i) {
      stage.blocks.push_back(load_block(stored, i, channels, level, level.attends_down));
      skipped.push_back(channels = level.channels);
    }
    if (down_.size() == config.levels.size()) break;
    stage.resize.emplace(stored / "downsamplers.0.conv", channels, channels, /*stride=*/2);
    skipped.push_back(channels);
  }

  for (std::int64_t i = 0; config.has_middle && i < 2; ++i) {
    middle_.push_back(load_block(weights / "mid_block", i, channels, config.levels.back(), i == 0));
  }

  for (auto level = config.levels.rbegin(); level != config.levels.rend(); ++level) {
    const Weights stored = weights / "up_blocks" / std::to_string(up_.size());
    Stage& stage = up_.emplace_back();
    for (std::int64_t i = 0; i <= config.blocks_per_level; ++i) {
      stage.blocks.push_back(
          load_block(stored, i, channels + take_last(skipped), *level, level->attends_up));
      channels = level->channels;
    }
    if (!skipped.empty()) stage.resize.emplace(stored / "upsamplers.0.conv", channels, channels);
  }
  weights.refuse_unused();
}

Tensor Unet::embed_time(const Inputs& inputs) const {
  const DType dtype = inputs.latents.dtype();
  Tensor time = time_(sinusoids(inputs.timesteps, config_.levels.front().channels, dtype));
  if (!added_time_) return time;
  const Tensor sizes = sinusoids(inputs.sizes, config_.size_width, dtype).flatten(1);
  return time + (*added_time_)(cat({inputs.pooled_text, sizes}, -1));
}

Tensor Unet::forward(const Inputs& inputs) const {
  const Tensor time = silu(embed_time(inputs));
  Tensor x = in_(inputs.latents);
  Tensors skipped = {x};
  for (const Stage& stage : down_) {
    for (const Block& block : stage.blocks) skipped.push_back(x = block(x, time, inputs.text));
    if (stage.resize) skipped.push_back(x = (*stage.resize)(x));
  }
  for (const Block& block : middle_) x = block(x, time, inputs.text);
  for (const Stage& stage : up_) {
    for (const Block& block : stage.blocks) {
      x = block(cat({x, take_last(skipped)}, -1), time, inputs.text);
    }
    if (stage.resize)
      x = (*stage.resize)(enlarge(x, skipped.back().size(1), skipped.back().size(2)));
  }
  return out_(out_norm_(x, Activation::silu));
}

}  // namespace wick::diffusion
