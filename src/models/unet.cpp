#include <fmt/core.h>

#include <cmath>

#include "models/diffusion_blocks.h"

namespace wick::diffusion {
namespace {

/// How many sizes SDXL is told.
constexpr std::int64_t kSizeNumbers = 6;

/// Lets pixels attend to each other, and to a text.
class TransformerLayer {
 public:
  TransformerLayer(const Weights& w, std::int64_t width, std::int64_t text_width)
      : self_norm_(w / "norm1", width),
        text_norm_(w / "norm2", width),
        mlp_norm_(w / "norm3", width),
        qkv_(w / "attn1", width, {{"to_q", width}, {"to_k", width}, {"to_v", width}}),
        self_out_(w / "attn1.to_out.0", width, width, true),
        query_(w / "attn2.to_q", width, width, false),
        text_kv_(w / "attn2", text_width, {{"to_k", width}, {"to_v", width}}),
        text_out_(w / "attn2.to_out.0", width, width, true),
        mlp_(w / "ff.net",
             {width, 4 * width, Activation::gelu, true, true, "0.gate", "0.up", "2"}) {}

  Tensor forward(Tensor x, const Tensor& text, std::int64_t heads) const {
    x = self_out_.forward(attend_to_self(qkv_.forward(x, {.norm = &self_norm_}), heads),
                          {.residual = x});
    const Tensors kv = text_kv_.split(text_kv_.forward(text));
    x = text_out_.forward(attend(query_.forward(x, {.norm = &text_norm_}), kv[0], kv[1], heads),
                          {.residual = x});
    return mlp_.forward(x, {&mlp_norm_, x});
  }

 private:
  nn::LayerNorm self_norm_, text_norm_, mlp_norm_;
  nn::Linear qkv_, self_out_, query_, text_kv_, text_out_;
  nn::Mlp mlp_;
};

/// diffusers stores an MLP's first two projections as one, with the gate in the second half.
void split_gates(StoredTensors& tensors) {
  constexpr std::string_view kFused = ".ff.net.0.proj.";
  for (const auto& [path, tensor] : StoredTensors(tensors)) {
    const std::size_t start = path.find(kFused);
    if (start == std::string::npos || tensor.shape().rank() == 0) continue;
    const std::string owner = path.substr(0, start);
    const std::string name = path.substr(start + kFused.size());
    const std::int64_t rows = tensor.shape()[0];
    tensors.emplace(fmt::format("{}.ff.net.0.up.{}", owner, name), tensor.narrow(0, 0, rows / 2));
    tensors.emplace(fmt::format("{}.ff.net.0.gate.{}", owner, name),
                    tensor.narrow(0, rows / 2, rows - rows / 2));
    tensors.erase(path);
  }
}

class ImageTransformer {
 public:
  ImageTransformer(const UnetConfig& c, const Weights& w, const UnetConfig::Level& level)
      : heads_(level.heads),
        norm_(load_norm(w / "norm", level.channels, {.groups = c.norm.groups})),
        in_(w / "proj_in", level.channels, level.channels, true),
        out_(w / "proj_out", level.channels, level.channels, true) {
    for (std::int64_t i = 0; i < level.transformer_layers; ++i) {
      layers_.emplace_back(w / "transformer_blocks" / i, level.channels, c.text_width);
    }
  }

  Tensor forward(const Tensor& image, const Tensor& text) const {
    Tensor x = in_.forward(on_image(norm_, image)).flatten(1, 2);
    for (const TransformerLayer& layer : layers_) x = layer.forward(std::move(x), text, heads_);
    return out_.forward(x.view(image.shape()), {.residual = image});
  }

 private:
  std::int64_t heads_;
  nn::GroupNorm norm_;
  nn::Linear in_, out_;
  std::vector<TransformerLayer> layers_;
};

class UnetBlock {
 public:
  UnetBlock(const UnetConfig& c, const Weights& stage, std::int64_t index, std::int64_t inputs,
            const UnetConfig::Level& level, bool attends)
      : residual_(stage / "resnets" / index, inputs, level.channels, c.norm, c.time_width()) {
    if (attends) transformer_.emplace(c, stage / "attentions" / index, level);
  }

  Tensor forward(const Tensor& x, const Tensor& time, const Tensor& text) const {
    const Tensor h = residual_.forward(x, time);
    return transformer_ ? transformer_->forward(h, text) : h;
  }

 private:
  ResidualBlock residual_;
  std::optional<ImageTransformer> transformer_;
};

class TimeMlp {
 public:
  TimeMlp(const Weights& w, std::int64_t inputs, std::int64_t width)
      : first_(w / "linear_1", inputs, width, true), second_(w / "linear_2", width, width, true) {}

  Tensor forward(const Tensor& x) const {
    return second_.forward(first_.forward(x, {.activation = Activation::silu}));
  }

 private:
  nn::Linear first_, second_;
};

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

class ConditionalUnet final : public Unet {
 public:
  ConditionalUnet(const UnetConfig& c, const Weights& w)
      : config_(c),
        time_(w / "time_embedding", c.levels.front().channels, c.time_width()),
        in_(load_conv(w / "conv_in", c.latent_channels, c.levels.front().channels)),
        out_norm_(load_norm(w / "conv_norm_out", c.levels.front().channels, c.norm)),
        out_(load_conv(w / "conv_out", c.levels.front().channels, c.latent_channels)) {
    if (c.size_width > 0) {
      added_time_.emplace(w / "add_embedding", c.pooled_width + kSizeNumbers * c.size_width,
                          c.time_width());
    }
    std::int64_t channels = c.levels.front().channels;
    std::vector<std::int64_t> skipped = {channels};
    for (const UnetConfig::Level& level : c.levels) {
      const Weights stored = w / "down_blocks" / std::ssize(down_);
      Stage& stage = down_.emplace_back();
      for (std::int64_t i = 0; i < c.blocks_per_level; ++i) {
        stage.blocks.emplace_back(c, stored, i, channels, level, level.attends_down);
        skipped.push_back(channels = level.channels);
      }
      if (down_.size() == c.levels.size()) break;
      stage.resize.emplace(load_conv(stored / "downsamplers.0.conv", channels, channels, 2));
      skipped.push_back(channels);
    }
    for (std::int64_t i = 0; c.has_middle && i < 2; ++i) {
      middle_.emplace_back(c, w / "mid_block", i, channels, c.levels.back(), i == 0);
    }
    for (auto level = c.levels.rbegin(); level != c.levels.rend(); ++level) {
      const Weights stored = w / "up_blocks" / std::ssize(up_);
      Stage& stage = up_.emplace_back();
      for (std::int64_t i = 0; i <= c.blocks_per_level; ++i) {
        stage.blocks.emplace_back(c, stored, i, channels + take_last(skipped), *level,
                                  level->attends_up);
        channels = level->channels;
      }
      if (skipped.empty()) break;
      stage.resize.emplace(load_conv(stored / "upsamplers.0.conv", channels, channels));
    }
    w.refuse_unused();
  }

  Tensor forward(const Inputs& inputs) const override {
    const Tensor time = silu(embed_time(inputs));
    Tensor x = on_image(in_, inputs.latents);
    Tensors skipped = {x};
    for (const Stage& stage : down_) {
      for (const UnetBlock& block : stage.blocks) {
        skipped.push_back(x = block.forward(x, time, inputs.text));
      }
      if (stage.resize) skipped.push_back(x = on_image(*stage.resize, x));
    }
    for (const UnetBlock& block : middle_) x = block.forward(x, time, inputs.text);
    for (const Stage& stage : up_) {
      for (const UnetBlock& block : stage.blocks) {
        x = block.forward(cat({x, take_last(skipped)}, -1), time, inputs.text);
      }
      if (!stage.resize) break;
      x = on_image(*stage.resize, enlarge(x, skipped.back().size(1), skipped.back().size(2)));
    }
    return on_image(out_, on_image(out_norm_, x, Activation::silu));
  }

 private:
  struct Stage {
    std::vector<UnetBlock> blocks;
    /// Leads to the next stage's size.
    std::optional<nn::Conv2d> resize;
  };

  Tensor embed_time(const Inputs& inputs) const {
    const DType dtype = inputs.latents.dtype();
    Tensor time = time_.forward(sinusoids(inputs.timesteps, config_.levels[0].channels, dtype));
    if (!added_time_) return time;
    const Tensor sizes = sinusoids(inputs.sizes, config_.size_width, dtype).flatten(1);
    return time + added_time_->forward(cat({inputs.pooled_text, sizes}, -1));
  }

  UnetConfig config_;
  TimeMlp time_;
  std::optional<TimeMlp> added_time_;
  nn::Conv2d in_;
  std::vector<Stage> down_, up_;
  std::vector<UnetBlock> middle_;
  nn::GroupNorm out_norm_;
  nn::Conv2d out_;
};

constexpr std::string_view kNotStableDiffusion =
    "has a value that Stable Diffusion 1, 2 and XL do not use; choose one of those";

void refuse_variants(const Config& json) {
  for (const char* key :
       {"class_embed_type", "num_class_embeds", "time_cond_proj_dim", "time_embedding_dim",
        "time_embedding_act_fn", "timestep_post_act", "encoder_hid_dim", "cross_attention_norm",
        "num_attention_heads", "reverse_transformer_layers_per_block"}) {
    if (json.has(key)) json.refuse(key, kNotStableDiffusion);
  }
  for (const char* key : {"center_input_sample", "dual_cross_attention", "only_cross_attention",
                          "resnet_skip_time_act"}) {
    if (json.flag(key, false)) json.refuse(key, kNotStableDiffusion);
  }
  if (!json.flag("flip_sin_to_cos", true)) json.refuse("flip_sin_to_cos", kNotStableDiffusion);
  for (const auto& [key, usual] : {std::pair("freq_shift", 0.0),
                                   {"downsample_padding", 1},
                                   {"mid_block_scale_factor", 1},
                                   {"resnet_out_scale_factor", 1}}) {
    if (json.number(key, {-1e9, 1e9}, usual) != usual) json.refuse(key, kNotStableDiffusion);
  }
  for (const auto& [key, usual] : {std::pair("time_embedding_type", "positional"),
                                   {"resnet_time_scale_shift", "default"},
                                   {"attention_type", "default"},
                                   {"mid_block_type", "UNetMidBlock2DCrossAttn"},
                                   {"addition_embed_type", "text_time"}}) {
    if (const std::string value = json.text(key, usual); value != usual)
      json.unsupported(key, value, usual);
  }
}

/// One number stands for all levels.
std::vector<std::int64_t> for_each_level(const Config& json, std::string_view key,
                                         std::size_t levels, std::int64_t fallback) {
  std::vector<std::int64_t> values = json.integers(key, kDepths);
  if (values.size() <= 1) values.assign(levels, values.empty() ? fallback : values.front());
  if (values.size() != levels) json.refuse(key, "must have as many entries as block_out_channels");
  return values;
}

/// Which of the blocks in a list attend. `plain` names those that do not.
std::vector<bool> read_attending(const Config& json, std::string_view key, std::size_t levels,
                                 const std::string& plain) {
  const std::string attending = "CrossAttn" + plain;
  std::vector<bool> attends;
  for (const std::string& type : json.texts(key)) {
    if (type != plain && type != attending) {
      json.unsupported(key, type, fmt::format("{} and {}", plain, attending));
    }
    attends.push_back(type == attending);
  }
  if (attends.size() != levels) json.refuse(key, "must have as many entries as block_out_channels");
  return attends;
}

}  // namespace

UnetConfig UnetConfig::read(const Config& json) {
  refuse_variants(json);
  UnetConfig config{.latent_channels = json.integer("out_channels", kDepths, 4),
                    .sample_size = json.integer("sample_size", {1, 4096}, 64),
                    .blocks_per_level = json.integer("layers_per_block", kDepths, 2),
                    .has_middle = !json.is_null("mid_block_type"),
                    .text_width = json.integer("cross_attention_dim", limits::kWidth, 1280),
                    .norm = {json.integer("norm_num_groups", limits::kWidth, 32),
                             json.number("norm_eps", {0, 1}, 1e-5)}};
  if (json.integer("in_channels", kDepths, 4) != config.latent_channels) {
    json.refuse("in_channels",
                "differs from out_channels, as for inpainting; choose a text-to-image model");
  }
  if (json.has("addition_embed_type")) {
    config.size_width = json.integer("addition_time_embed_dim", limits::kWidth);
    config.pooled_width = json.integer("projection_class_embeddings_input_dim", limits::kWidth) -
                          kSizeNumbers * config.size_width;
  }

  const std::vector<std::int64_t> channels = read_levels(json, config.norm.groups);
  const std::size_t count = channels.size();
  // Despite its name, this key counts the heads.
  const auto heads = for_each_level(json, "attention_head_dim", count, 8);
  const auto layers = for_each_level(json, "transformer_layers_per_block", count, 1);
  const auto down = read_attending(json, "down_block_types", count, "DownBlock2D");
  const auto up = read_attending(json, "up_block_types", count, "UpBlock2D");
  for (std::size_t i = 0; i < count; ++i) {
    if (channels[i] % heads[i] != 0)
      json.refuse("attention_head_dim", "must divide block_out_channels");
    config.levels.push_back({channels[i], heads[i], layers[i], down[i], up[count - 1 - i]});
  }
  return config;
}

std::unique_ptr<const Unet> UnetConfig::build(const Weights& weights) const {
  return std::make_unique<ConditionalUnet>(
      *this, weights.adapted(flatten_pointwise_kernels).adapted(split_gates));
}

}  // namespace wick::diffusion
