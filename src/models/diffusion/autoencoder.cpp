#include "models/diffusion/autoencoder.h"

namespace wick::diffusion {
namespace {

constexpr std::int64_t kColours = 3;

}  // namespace

AutoencoderConfig AutoencoderConfig::read(const wick::Config& json) {
  if (const std::string type = json.text("_class_name", "AutoencoderKL"); type != "AutoencoderKL") {
    json.unsupported("_class_name", type, "AutoencoderKL");
  }
  for (const char* key : {"latents_mean", "latents_std", "shift_factor"}) {
    if (json.has(key)) json.refuse(key, "is not supported; choose Stable Diffusion 1, 2 or XL");
  }
  const std::int64_t groups = json.integer("norm_num_groups", kSizes, 32);
  return {.levels = read_levels(json, groups),
          .latent_channels = json.integer("latent_channels", kDepths, 4),
          .blocks_per_level = json.integer("layers_per_block", kDepths, 1),
          .norm = {.groups = groups},
          .latent_factor = json.number("scaling_factor", {1e-6, 1e6}, 0.18215)};
}

LatentDecoder::Attention::Attention(const Weights& weights, std::int64_t channels,
                                    const basic::GroupNorm::Config& norm_config)
    : norm(weights / "group_norm", channels, norm_config) {
  using Names = std::vector<std::string>;
  // The first checkpoints have other names.
  const bool is_old = weights.contains("query.weight");
  qkv = basic::Linear::joined(
      weights, is_old ? Names{"query", "key", "value"} : Names{"to_q", "to_k", "to_v"}, channels,
      channels);
  out = basic::Linear::load(weights / (is_old ? "proj_attn" : "to_out.0"), channels, channels);
}

Tensor LatentDecoder::Attention::operator()(const Tensor& image) const {
  const Tensor attended = basic::attend_to_self(qkv(norm(image)).flatten(1, 2), /*heads=*/1);
  return out(attended.reshape(image.shape()), {.residual = image});
}

LatentDecoder::LatentDecoder(const AutoencoderConfig& config, const Weights& weights)
    : latent_factor_(config.latent_factor),
      dtype_(weights.dtype()),
      mix_(basic::Linear::pointwise(weights / "post_quant_conv", config.latent_channels,
                                    config.latent_channels)),
      in_(weights / "decoder.conv_in", config.latent_channels, config.levels.back()),
      before_attention_(weights / "decoder.mid_block.resnets.0", config.levels.back(),
                        config.levels.back(), config.norm),
      attention_(weights / "decoder.mid_block.attentions.0", config.levels.back(), config.norm),
      after_attention_(weights / "decoder.mid_block.resnets.1", config.levels.back(),
                       config.levels.back(), config.norm),
      out_norm_(weights / "decoder.conv_norm_out", config.levels.front(), config.norm),
      out_(weights / "decoder.conv_out", config.levels.front(), kColours) {
  std::int64_t channels = config.levels.back();
  for (auto level = config.levels.rbegin(); level != config.levels.rend(); ++level) {
    const Weights stored = weights / "decoder.up_blocks" / std::to_string(stages_.size());
    Stage& stage = stages_.emplace_back();
    for (std::int64_t i = 0; i <= config.blocks_per_level; ++i) {
      stage.blocks.emplace_back(stored / "resnets" / std::to_string(i), channels, *level,
                                config.norm);
      channels = *level;
    }
    if (stages_.size() < config.levels.size()) {
      stage.resize.emplace(stored / "upsamplers.0.conv", channels, channels);
    }
  }
  weights.refuse_unused({"encoder.", "quant_conv."});
}

Tensor LatentDecoder::forward(const Tensor& latents) const {
  Tensor x = in_(mix_((latents / latent_factor_).to(dtype_)));
  x = after_attention_(attention_(before_attention_(x)));
  for (const Stage& stage : stages_) {
    for (const ResidualBlock& block : stage.blocks) x = block(x);
    if (stage.resize) x = (*stage.resize)(enlarge(x, 2 * x.size(1), 2 * x.size(2)));
  }
  return out_(out_norm_(x, Activation::silu)).to(DType::f32);
}

}  // namespace wick::diffusion
