#pragma once

#include <cstdint>

#include "nn/layers.h"
#include "ops/fused.h"

namespace wick {

/// What both kinds of MLP take besides their input.
struct MlpOptions {
  /// Applied to the input.
  const Norm& norm;
  const Tensor* residual = nullptr;
};

class Mlp {
 public:
  struct Config {
    std::int64_t width = 0;
    Share hidden;
    Activation activation = Activation::silu;
    bool gated = true;
    bool bias = false;
  };

  Mlp(const Weights& weights, const Config& config);

  Tensor forward(const Tensor& x, const MlpOptions& options) const;

  void for_each_linear(const std::string& prefix, const LinearVisitor& visit) {
    visit(prefix, up_);
    visit(prefix, down_);
  }

 private:
  Config config_;
  Linear up_;
  Linear down_;
};

/// Gated MLPs, of which a router chooses some for each token.
class ExpertMlp {
 public:
  struct Config {
    std::int64_t width = 0;
    /// Cut between the blocks of the down projection.
    Share hidden;
    Activation activation = Activation::silu;
    std::int64_t count = 0;
    std::int64_t active = 0;
    bool renormalize = true;
  };

  ExpertMlp(const Weights& weights, const Config& config);

  Tensor forward(const Tensor& x, const MlpOptions& options) const;

  /// Of all experts.
  std::int64_t expert_bytes() const;

 private:
  Linear router_;
  Mixture mixture_;
  SharedRanks ranks_;
};

}  // namespace wick
