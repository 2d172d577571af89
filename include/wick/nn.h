#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wick/convolution.h"
#include "wick/export.h"
#include "wick/module.h"
#include "wick/share.h"

namespace wick {
class Weights;
}

// A layer that is given sizes starts as PyTorch's does, in f32 on the CPU. One that is given
// Weights loads from those, and its tensors are buffers unless they are trainable. Tensors have
// PyTorch's names, and are const because the module has them too: change them in place, under
// NoGrad.
namespace wick::nn {

class Norm;

/// What runs in one kernel with a Linear's product, in this order.
struct LinearStages {
  /// Of the input.
  const Norm* norm = nullptr;
  Activation activation = Activation::none;
  /// Activates only the first of two parts, and multiplies it by the second.
  bool gated = false;
  /// Added last.
  Tensor residual;
  /// Gives f32, whatever the input's dtype is.
  bool f32_output = false;
};

class WICK_API Embedding : public Module {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim);
  /// Ranks with shares of the rows sum their results.
  Embedding(const Weights& weights, Share num_embeddings, std::int64_t embedding_dim);

  Tensor forward(const Tensor& ids) const;

  const Tensor weight;

 private:
  friend class LmHead;
  std::shared_ptr<const struct LoadedEmbedding> loaded_;
};

/// One projection, or several of the same input that run as one. A quantized weight is packed once.
/// A rank with a share of the outputs gives just those. Ranks with shares of the inputs take just
/// those, and sum their results.
class WICK_API Linear : public Module {
 public:
  struct Part {
    std::string name;
    Share out_features;
    /// Unless given, it has one if one is stored.
    std::optional<bool> has_bias;
  };

  Linear(std::int64_t in_features, std::int64_t out_features, bool has_bias = true);
  /// Over an [out, in] weight that exists already, such as an embedding's.
  explicit Linear(const Tensor& shared_weight, const Tensor& shared_bias = {});
  Linear(const Weights& weights, Share in_features, Share out_features,
         std::optional<bool> has_bias = {});
  /// Up to three projections, each from under its name.
  Linear(const Weights& weights, Share in_features, const std::vector<Part>& parts);

  /// The parts' outputs lie side by side, unless one gates the other.
  Tensor forward(const Tensor& x, const LinearStages& stages = {}) const;
  /// Views of each part in such an output.
  Tensors split(const Tensor& y) const;

  /// Undefined where there are several parts.
  const Tensor weight, bias;

 private:
  friend class LmHead;
  explicit Linear(std::shared_ptr<const struct LoadedLinear> loaded);

  std::shared_ptr<const LoadedLinear> loaded_;
};

class WICK_API Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);

  Tensor forward(const Tensor& x) const;

 private:
  double p_;
};

// Convolutions.

template <typename Options>
class WICK_API Convolution : public Module {
 public:
  /// A number, or for images also two in braces.
  using Size = decltype(Options::stride);

  Convolution(std::int64_t in_channels, std::int64_t out_channels, Size kernel_size,
              const Options& options = {}, bool has_bias = true);
  /// Unless it is trainable or transposed, the weight has its channels last in memory, which is
  /// fastest for an input that has too.
  Convolution(const Weights& weights, std::int64_t in_channels, std::int64_t out_channels,
              Size kernel_size, const Options& options = {}, bool has_bias = true);

  Tensor forward(const Tensor& x) const;

  const Tensor weight, bias;

 private:
  Options options_;
};

using Conv1d = Convolution<Conv1dOptions>;
using Conv2d = Convolution<Conv2dOptions>;
using ConvTranspose1d = Convolution<ConvTranspose1dOptions>;
using ConvTranspose2d = Convolution<ConvTranspose2dOptions>;

// Norms.

struct NormOptions {
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool affine = true;
  bool bias = true;
};

/// A LayerNorm or an RMSNorm, over the last dimension.
class WICK_API Norm : public Module {
 public:
  /// `residual` is added to the result.
  Tensor forward(const Tensor& x, const Tensor& residual = {}) const;

  const Tensor weight, bias;

 protected:
  enum class Kind : std::uint8_t { rms, layer };

  Norm(Kind kind, const Tensor& scale, const Tensor& shift, double eps);

 private:
  friend struct FusedNorm;
  Kind kind_;
  double eps_;
};

class WICK_API LayerNorm : public Norm {
 public:
  explicit LayerNorm(std::int64_t width, const NormOptions& options = {});
  LayerNorm(const Weights& weights, std::int64_t width, const NormOptions& options = {});
};

class WICK_API RMSNorm : public Norm {
 public:
  explicit RMSNorm(std::int64_t width, double eps = std::numeric_limits<float>::epsilon());
  RMSNorm(const Weights& weights, std::int64_t width, double eps);
};

class WICK_API GroupNorm : public Module {
 public:
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const NormOptions& options = {});
  GroupNorm(const Weights& weights, std::int64_t num_groups, std::int64_t num_channels,
            const NormOptions& options = {});

  /// The activation runs in the same kernel.
  Tensor forward(const Tensor& x, Activation activation = Activation::none) const;

  const Tensor weight, bias;

 private:
  std::int64_t groups_;
  double eps_;
};

/// Of [batch, channels, ...], so it stands for BatchNorm1d, 2d and 3d.
class WICK_API BatchNorm : public Module {
 public:
  explicit BatchNorm(std::int64_t num_features, const NormOptions& options = {},
                     double momentum = 0.1);

  Tensor forward(const Tensor& x) const;

  const Tensor weight, bias, running_mean, running_var, num_batches_tracked;

 private:
  double eps_, momentum_;
};

// Recurrent layers. They take [steps, batch, input_size], or one sequence as [steps, input_size].
// A state is [layers × directions, batch, hidden_size], and starts as zeros unless it is given.

struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  /// The input and the output are [batch, steps, ...]. States stay as they are.
  bool batch_first = false;
  /// Between the layers.
  double dropout = 0;
  bool bidirectional = false;
};

class WICK_API LSTM : public Module {
 public:
  struct Result {
    Tensor output, h, c;
  };

  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  Result forward(const Tensor& x, const Tensor& h = {}, const Tensor& c = {}) const;

 private:
  RecurrentOptions options_;
  Tensors weights_;
};

class WICK_API GRU : public Module {
 public:
  struct Result {
    Tensor output, h;
  };

  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  Result forward(const Tensor& x, const Tensor& h = {}) const;

 private:
  RecurrentOptions options_;
  Tensors weights_;
};

}  // namespace wick::nn
