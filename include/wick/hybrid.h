#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "wick/export.h"
#include "wick/transformer.h"

// The layers that hybrid models have in place of attention. Each keeps a State of a fixed size for
// every sequence. As in transformer.h, they load under transformers' names, and divide among ranks.
namespace wick::nn {

struct CausalConvConfig {
  /// Of each part of the input. Those lie side by side.
  std::vector<Share> channels;
  std::int64_t taps = 4, dilation = 1;
  bool has_bias = false;
  Activation activation = Activation::none;
};

/// `fast::causal_conv`, from the tensors of a depthwise Conv1d.
class WICK_API CausalConv {
 public:
  CausalConv(const Weights& weights, const CausalConvConfig& config);

  Tensor forward(const Tensor& x, const Batch& batch) const;

 private:
  Tensor weight_;
  fast::CausalConvOptions options_;
  State inputs_;
};

/// A projection whose outputs are several things side by side, each of which the ranks share out.
class WICK_API SplitLinear {
 public:
  SplitLinear(const Weights& weights, std::int64_t in_features, const std::vector<Share>& parts,
              bool has_bias = false);

  /// This rank's shares, side by side.
  Tensor forward(const Tensor& x, const Norm* norm = nullptr) const;

 private:
  std::vector<Linear> linears_;
};

/// An RMSNorm over each `group` of neighbouring elements, with a weight for every element.
class WICK_API GroupRMSNorm {
 public:
  GroupRMSNorm(const Weights& weights, Share width, std::int64_t group, double eps);

  Tensor forward(const Tensor& x) const;

 private:
  fast::Norm unweighted_;
  Tensor weight_;
};

struct DeltaNetConfig {
  std::int64_t width = 0;
  std::int64_t key_heads = 0, value_heads = 0, key_dim = 0, value_dim = 0;
  std::int64_t taps = 4;
  double norm_eps = 1e-6;
  /// After the convolution.
  Activation activation = Activation::silu;
  /// Otherwise the output's gate is a SiLU.
  bool has_sigmoid_gate = false;
  /// As in GGUF, value head j takes key head j mod their number. Otherwise neighbours share one.
  bool tiles_key_heads = false;
};

/// The gated delta net of Qwen3.5 and its kin, with its input and output projections.
class WICK_API GatedDeltaNet {
 public:
  GatedDeltaNet(const Weights& weights, const DeltaNetConfig& config);

  Tensor forward(const Tensor& x, const Batch& batch, const MlpStages& stages = {}) const;

 private:
  DeltaNetConfig config_;
  Share value_heads_, key_heads_;
  SplitLinear qkv_;
  Linear gate_, beta_and_dt_;
  CausalConv conv_;
  fast::LinearAttentionOptions gates_;
  State state_;
  Tensor norm_weight_;
  Linear out_;
};

struct Mamba2Config {
  std::int64_t width = 0;
  std::int64_t heads = 0, head_dim = 0;
  /// Of B and C.
  std::int64_t groups = 1, state_size = 0;
  std::int64_t taps = 4;
  double norm_eps = 1e-5;
  /// After the convolution.
  Activation activation = Activation::silu;
  bool has_conv_bias = true, has_projection_bias = false;
};

/// A Mamba2 mixer, with its input and output projections.
class WICK_API Mamba2 {
 public:
  Mamba2(const Weights& weights, const Mamba2Config& config);

  Tensor forward(const Tensor& x, const Batch& batch, const MlpStages& stages = {}) const;

 private:
  Mamba2Config config_;
  Share heads_, groups_, inner_, keys_;
  SplitLinear in_;
  CausalConv conv_;
  fast::LinearAttentionOptions gates_;
  State state_;
  Tensor norm_weight_;
  Linear out_;
};

}  // namespace wick::nn
