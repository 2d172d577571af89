#include "models/diffusion/unet_config.h"

#include "core/fail.h"
#include "models/diffusion/blocks.h"

namespace wick::diffusion {
namespace {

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
  constexpr std::int64_t kSizeNumbers = 6;
  refuse_variants(json);
  UnetConfig config{
      .latent_channels = json.integer("out_channels", kDepths, 4),
      .sample_size = json.integer("sample_size", {1, 4096}, 64),
      .blocks_per_level = json.integer("layers_per_block", kDepths, 2),
      .has_middle = !json.is_null("mid_block_type"),
      .text_width = json.integer("cross_attention_dim", kSizes, 1280),
      .has_linear_ends = json.flag("use_linear_projection", false),
      .norm = {json.integer("norm_num_groups", kSizes, 32), json.number("norm_eps", {0, 1}, 1e-5)}};
  if (json.integer("in_channels", kDepths, 4) != config.latent_channels) {
    json.refuse("in_channels",
                "differs from out_channels, as for inpainting; choose a text-to-image model");
  }
  if (json.has("addition_embed_type")) {
    config.size_width = json.integer("addition_time_embed_dim", kSizes);
    config.pooled_width = json.integer("projection_class_embeddings_input_dim", kSizes) -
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

}  // namespace wick::diffusion
