#include "models/diffusion_blocks.h"

namespace wick::diffusion {
namespace {

constexpr std::int64_t kColours = 3;

/// Among an image's pixels, with one head.
class PixelAttention {
 public:
  PixelAttention(const Weights& w, std::int64_t channels, const GroupNormConfig& norm)
      : norm_(load_norm(w / "group_norm", channels, norm)),
        qkv_(w, channels, {{"to_q", channels}, {"to_k", channels}, {"to_v", channels}}),
        out_(w / "to_out.0", channels, channels, true) {}

  Tensor forward(const Tensor& image) const {
    const Tensor attended =
        attend_to_self(qkv_.forward(on_image(norm_, image)).flatten(1, 2), /*heads=*/1);
    return out_.forward(attended.reshape(image.shape()), {.residual = image});
  }

 private:
  nn::GroupNorm norm_;
  nn::Linear qkv_, out_;
};

class KlDecoder final : public LatentDecoder {
 public:
  KlDecoder(const AutoencoderConfig& c, const Weights& w)
      : latent_factor_(c.latent_factor),
        dtype_(w.dtype()),
        mix_(w / "post_quant_conv", c.latent_channels, c.latent_channels, true),
        in_(load_conv(w / "decoder.conv_in", c.latent_channels, c.levels.back())),
        before_(w / "decoder.mid_block.resnets.0", c.levels.back(), c.levels.back(), c.norm),
        attention_(w / "decoder.mid_block.attentions.0", c.levels.back(), c.norm),
        after_(w / "decoder.mid_block.resnets.1", c.levels.back(), c.levels.back(), c.norm),
        out_norm_(load_norm(w / "decoder.conv_norm_out", c.levels.front(), c.norm)),
        out_(load_conv(w / "decoder.conv_out", c.levels.front(), kColours)) {
    std::int64_t channels = c.levels.back();
    for (auto level = c.levels.rbegin(); level != c.levels.rend(); ++level) {
      const Weights stored = w / "decoder.up_blocks" / std::ssize(stages_);
      Stage& stage = stages_.emplace_back();
      for (std::int64_t i = 0; i <= c.blocks_per_level; ++i) {
        stage.blocks.emplace_back(stored / "resnets" / i, channels, *level, c.norm);
        channels = *level;
      }
      if (stages_.size() < c.levels.size()) {
        stage.resize.emplace(load_conv(stored / "upsamplers.0.conv", channels, channels));
      }
    }
    w.refuse_unused({"encoder.", "quant_conv."});
  }

  Tensor forward(const Tensor& latents) const override {
    Tensor x = on_image(in_, mix_.forward((latents / latent_factor_).to(dtype_)));
    x = after_.forward(attention_.forward(before_.forward(x)));
    for (const Stage& stage : stages_) {
      for (const ResidualBlock& block : stage.blocks) x = block.forward(x);
      if (stage.resize) x = on_image(*stage.resize, enlarge(x, 2 * x.size(1), 2 * x.size(2)));
    }
    return on_image(out_, on_image(out_norm_, x, Activation::silu)).to(DType::f32);
  }

 private:
  struct Stage {
    std::vector<ResidualBlock> blocks;
    std::optional<nn::Conv2d> resize;
  };

  double latent_factor_;
  DType dtype_;
  nn::Linear mix_;
  nn::Conv2d in_;
  ResidualBlock before_;
  PixelAttention attention_;
  ResidualBlock after_;
  std::vector<Stage> stages_;
  nn::GroupNorm out_norm_;
  nn::Conv2d out_;
};

}  // namespace

AutoencoderConfig AutoencoderConfig::read(const Config& json) {
  if (const std::string type = json.text("_class_name", "AutoencoderKL"); type != "AutoencoderKL") {
    json.unsupported("_class_name", type, "AutoencoderKL");
  }
  for (const char* key : {"latents_mean", "latents_std", "shift_factor"}) {
    if (json.has(key)) json.refuse(key, "is not supported; choose Stable Diffusion 1, 2 or XL");
  }
  const std::int64_t groups = json.integer("norm_num_groups", limits::kWidth, 32);
  return {.levels = read_levels(json, groups),
          .latent_channels = json.integer("latent_channels", kDepths, 4),
          .blocks_per_level = json.integer("layers_per_block", kDepths, 1),
          .norm = {.groups = groups},
          .latent_factor = json.number("scaling_factor", limits::kFactor, 0.18215)};
}

std::unique_ptr<const LatentDecoder> AutoencoderConfig::build(const Weights& weights) const {
  // The first checkpoints have other names.
  const StoredLayout layout{.infixes = {{".query.", ".to_q."},
                                        {".key.", ".to_k."},
                                        {".value.", ".to_v."},
                                        {".proj_attn.", ".to_out.0."}}};
  return std::make_unique<KlDecoder>(*this,
                                     weights.adapted(layout).adapted(flatten_pointwise_kernels));
}

}  // namespace wick::diffusion
