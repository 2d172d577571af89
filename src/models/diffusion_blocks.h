#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/diffusion.h"
#include "wick/transformer.h"

// What more than one of Stable Diffusion's networks is made of.
namespace wick::diffusion {

inline constexpr limits::Integers kDepths{1, 128};

/// The channels at each level, the finest first, which all divide into `groups`.
inline std::vector<std::int64_t> read_levels(const Config& json, std::int64_t groups) {
  constexpr std::size_t kMaxLevels = 8;
  constexpr std::string_view kKey = "block_out_channels";
  std::vector<std::int64_t> levels = json.integers(kKey, limits::kWidth);
  if (levels.empty() || levels.size() > kMaxLevels) json.refuse(kKey, "must list 1 to 8 numbers");
  for (const std::int64_t channels : levels) {
    if (channels % groups != 0) json.refuse("norm_num_groups", "must divide block_out_channels");
  }
  if (const std::string activation = json.text("act_fn", "silu"); activation != "silu") {
    json.unsupported("act_fn", activation, "silu");
  }
  return levels;
}

/// With the channels last, a convolution of 1 × 1 is a Linear. This drops those two dimensions.
inline void flatten_pointwise_kernels(StoredTensors& tensors) {
  for (auto& [path, tensor] : tensors) {
    const Shape stored = tensor.shape();
    if (stored.rank() != 4 || stored[2] != 1 || stored[3] != 1) continue;
    tensor = tensor.transformed({stored[0], stored[1]}, tensor.dtype(),
                                [](const Tensor& kernel) { return kernel.flatten(1); });
  }
}

inline nn::Conv2d load_conv(const Weights& w, std::int64_t inputs, std::int64_t outputs,
                            std::int64_t stride = 1) {
  return {w, inputs, outputs, 3, {.stride = stride, .padding = 1}};
}

inline nn::GroupNorm load_norm(const Weights& w, std::int64_t channels, const GroupNormConfig& c) {
  return {w, c.groups, channels, {.eps = c.eps}};
}

/// Runs a layer that takes the channels first. Only the views change: in memory they stay last.
Tensor on_image(const auto& layer, const Tensor& image, auto... arguments) {
  return layer.forward(image.permute({0, 3, 1, 2}), arguments...).permute({0, 2, 3, 1});
}

/// Repeats each pixel twice in both directions, and crops to a size that may be odd.
inline Tensor enlarge(const Tensor& image, std::int64_t height, std::int64_t width) {
  const Tensor repeated = image.unsqueeze(2).unsqueeze(4).expand({-1, -1, 2, -1, 2, -1});
  return repeated.reshape({image.size(0), 2 * image.size(1), 2 * image.size(2), -1})
      .narrow(1, 0, height)
      .narrow(2, 0, width)
      .contiguous();
}

/// Attention between [batch, tokens, heads × dim] tensors.
inline Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, std::int64_t heads,
                     bool causal = false) {
  const auto by_head = [&](const Tensor& x) {
    return x.reshape({x.size(0), x.size(1), heads, -1});
  };
  return attention(by_head(q), by_head(k), by_head(v), {.causal = causal}).flatten(2);
}

/// The same for each token's query, key and value side by side.
inline Tensor attend_to_self(const Tensor& qkv, std::int64_t heads, bool causal = false) {
  const Tensors parts = chunk(qkv, 3, -1);
  return attend(parts[0], parts[1], parts[2], heads, causal);
}

class ResidualBlock {
 public:
  /// Without a `time_width`, the block takes no time.
  ResidualBlock(const Weights& w, std::int64_t inputs, std::int64_t outputs,
                const GroupNormConfig& norm, std::int64_t time_width = 0)
      : first_norm_(load_norm(w / "norm1", inputs, norm)),
        second_norm_(load_norm(w / "norm2", outputs, norm)),
        first_(load_conv(w / "conv1", inputs, outputs)),
        second_(load_conv(w / "conv2", outputs, outputs)) {
    if (time_width > 0) time_.emplace(w / "time_emb_proj", time_width, outputs, true);
    if (inputs != outputs) shortcut_.emplace(w / "conv_shortcut", inputs, outputs, true);
  }

  /// `time` is [batch, time_width], after its activation.
  Tensor forward(const Tensor& x, const Tensor& time = {}) const {
    Tensor h = on_image(first_, on_image(first_norm_, x, Activation::silu));
    if (time_) h.add_(time_->forward(time).view({x.size(0), 1, 1, -1}));
    // In two steps, one more image is freed before the next is made.
    h = on_image(second_norm_, h, Activation::silu);
    h = on_image(second_, h);
    if (shortcut_) return shortcut_->forward(x, {.residual = h});
    h.add_(x);
    return h;
  }

 private:
  nn::GroupNorm first_norm_, second_norm_;
  nn::Conv2d first_, second_;
  std::optional<nn::Linear> time_, shortcut_;
};

}  // namespace wick::diffusion
