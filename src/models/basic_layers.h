#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nn/weights.h"
#include "wick/ops.h"

// Frozen layers that load themselves, and run on the public ops alone. Features are always the last
// dimension: tokens are [batch, tokens, width], and images [batch, height, width, channels].
namespace wick::basic {

struct Linear {
  enum class Bias : std::uint8_t { no, yes };

  static Linear load(const Weights& weights, std::int64_t inputs, std::int64_t outputs,
                     Bias bias = Bias::yes);
  /// From a convolution of 1 × 1.
  static Linear pointwise(const Weights& weights, std::int64_t inputs, std::int64_t outputs);
  /// Several of one shape, whose results then lie side by side. Any of them may have a bias.
  static Linear joined(const Weights& weights, const std::vector<std::string>& names,
                       std::int64_t inputs, std::int64_t outputs);

  Tensor operator()(const Tensor& x, const LinearEpilogue& epilogue = {}) const {
    return linear(x, weight, bias, epilogue);
  }

  Tensor weight, bias;
};

/// Three wide, and padded by one. For signals, x is [batch, length, channels].
class Conv {
 public:
  enum class Kind : std::uint8_t { signal, image };

  Conv(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t stride = 1,
       Kind kind = Kind::image);

  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
  std::int64_t stride_;
};

class LayerNorm {
 public:
  LayerNorm(const Weights& weights, std::int64_t width, float eps = 1e-5F)
      : weight_(weights.vector("weight", width)), bias_(weights.vector("bias", width)), eps_(eps) {}

  Tensor operator()(const Tensor& x) const { return layer_norm(x, weight_, bias_, eps_); }

 private:
  Tensor weight_, bias_;
  float eps_;
};

class GroupNorm {
 public:
  struct Config {
    std::int64_t groups = 32;
    double eps = 1e-6;
  };

  GroupNorm(const Weights& weights, std::int64_t channels, const Config& config)
      : weight_(weights.vector("weight", channels)),
        bias_(weights.vector("bias", channels)),
        config_(config) {}

  Tensor operator()(const Tensor& image, Activation activation = Activation::none) const;

 private:
  Tensor weight_, bias_;
  Config config_;
};

/// Attention between [batch, tokens, heads × dim] tensors.
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, std::int64_t heads,
              bool causal = false);
/// The same for each token's query, key and value side by side.
Tensor attend_to_self(const Tensor& qkv, std::int64_t heads, bool causal = false);

}  // namespace wick::basic
