#include "models/diffusion/blocks.h"

namespace wick::diffusion {
namespace {

using basic::Linear;

Linear load_end(const Weights& weights, const ImageTransformer::Config& config) {
  return config.has_linear_ends ? Linear::load(weights, config.channels, config.channels)
                                : Linear::pointwise(weights, config.channels, config.channels);
}

/// diffusers keeps the gate in the second half, and `linear` takes it in the first.
Linear load_gate_first(const Weights& weights, std::int64_t inputs, std::int64_t outputs) {
  const Linear stored = Linear::load(weights, inputs, 2 * outputs);
  const auto swapped = [](const Tensor& x) {
    const Tensors halves = chunk(x, 2);
    return cat({halves[1], halves[0]});
  };
  return {swapped(stored.weight), swapped(stored.bias)};
}

}  // namespace

std::vector<std::int64_t> read_levels(const wick::Config& json, std::int64_t groups) {
  constexpr std::size_t kMaxLevels = 8;
  constexpr std::string_view kKey = "block_out_channels";
  std::vector<std::int64_t> levels = json.integers(kKey, kSizes);
  if (levels.empty() || levels.size() > kMaxLevels) json.refuse(kKey, "must list 1 to 8 numbers");
  for (const std::int64_t channels : levels) {
    if (channels % groups != 0) json.refuse("norm_num_groups", "must divide block_out_channels");
  }
  if (const std::string activation = json.text("act_fn", "silu"); activation != "silu") {
    json.unsupported("act_fn", activation, "silu");
  }
  return levels;
}

ResidualBlock::ResidualBlock(const Weights& weights, std::int64_t inputs, std::int64_t outputs,
                             const basic::GroupNorm::Config& norm, std::int64_t time_width)
    : first_norm_(weights / "norm1", inputs, norm),
      second_norm_(weights / "norm2", outputs, norm),
      first_(weights / "conv1", inputs, outputs),
      second_(weights / "conv2", outputs, outputs) {
  if (time_width > 0) time_ = Linear::load(weights / "time_emb_proj", time_width, outputs);
  if (inputs != outputs) shortcut_ = Linear::pointwise(weights / "conv_shortcut", inputs, outputs);
}

Tensor ResidualBlock::operator()(const Tensor& x, const Tensor& time) const {
  Tensor h = first_(first_norm_(x, Activation::silu));
  if (time_) h.add_((*time_)(time).view({x.size(0), 1, 1, -1}));
  h = second_norm_(h, Activation::silu);  // This frees one more image before the next is made.
  h = second_(h);
  if (shortcut_) return (*shortcut_)(x, {.residual = h});
  h.add_(x);
  return h;
}

ImageTransformer::ImageTransformer(const Weights& weights, const Config& config)
    : heads_(config.heads),
      norm_(weights / "norm", config.channels, {.groups = config.groups}),
      in_(load_end(weights / "proj_in", config)),
      out_(load_end(weights / "proj_out", config)) {
  const std::int64_t width = config.channels;
  for (std::int64_t i = 0; i < config.layers; ++i) {
    const Weights layer = weights / "transformer_blocks" / std::to_string(i);
    layers_.push_back(
        {.self_norm = {layer / "norm1", width},
         .text_norm = {layer / "norm2", width},
         .mlp_norm = {layer / "norm3", width},
         .qkv = Linear::joined(layer / "attn1", {"to_q", "to_k", "to_v"}, width, width),
         .self_out = Linear::load(layer / "attn1.to_out.0", width, width),
         .query = Linear::load(layer / "attn2.to_q", width, width, Linear::Bias::no),
         .text_kv = Linear::joined(layer / "attn2", {"to_k", "to_v"}, config.text_width, width),
         .text_out = Linear::load(layer / "attn2.to_out.0", width, width),
         .gated_up = load_gate_first(layer / "ff.net.0.proj", width, 4 * width),
         .down = Linear::load(layer / "ff.net.2", 4 * width, width)});
  }
}

Tensor ImageTransformer::operator()(const Tensor& image, const Tensor& text) const {
  Tensor x = in_(norm_(image)).flatten(1, 2);
  for (const Layer& layer : layers_) {
    x = layer.self_out(basic::attend_to_self(layer.qkv(layer.self_norm(x)), heads_),
                       {.residual = x});
    const Tensors kv = chunk(layer.text_kv(text), 2, -1);
    x = layer.text_out(basic::attend(layer.query(layer.text_norm(x)), kv[0], kv[1], heads_),
                       {.residual = x});
    const Tensor hidden =
        layer.gated_up(layer.mlp_norm(x), {.activation = Activation::gelu, .gated = true});
    x = layer.down(hidden, {.residual = x});
  }
  return out_(x.view(image.shape()), {.residual = image});
}

Tensor enlarge(const Tensor& image, std::int64_t height, std::int64_t width) {
  const Tensor repeated = image.unsqueeze(2).unsqueeze(4).expand({-1, -1, 2, -1, 2, -1});
  return repeated.reshape({image.size(0), 2 * image.size(1), 2 * image.size(2), -1})
      .narrow(1, 0, height)
      .narrow(2, 0, width)
      .contiguous();
}

}  // namespace wick::diffusion
