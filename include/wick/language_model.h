#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tensor.h"
#include "wick/tokenizer.h"

namespace wick {

/// As in GeneratorOptions.
struct LanguageModelOptions {
  HubOptions hub;
  std::optional<Device> device;
  std::optional<DType> dtype;
  std::string quantization;
  std::shared_ptr<const struct ModelFamily> family;
};

/// Any model that Generator runs, as a differentiable function. Its own weights are frozen; what
/// learns are the adapters that a call brings. Copies share the weights.
class WICK_API LanguageModel {
 public:
  struct Projection {
    /// As a Llama has it in every family, such as "model.layers.0.self_attn.q_proj".
    std::string name;
    std::int64_t in_features = 0;
    std::int64_t out_features = 0;
  };
  /// From a projection's input, [batch, tokens, in] in the model's dtype, to what is added to its
  /// output, [batch, tokens, out] in any float dtype.
  using Adapter = std::function<Tensor(const Tensor& input)>;
  /// By the names of their projections.
  using Adapters = std::map<std::string, Adapter, std::less<>>;

  /// `model` is a hub id, a folder or a weight file.
  explicit LanguageModel(std::string_view model, const LanguageModelOptions& options = {});

  /// From [batch, tokens] ids, on any device, to f32 [batch, tokens, vocabulary] logits. No token
  /// sees a later one, so shorter sequences may be padded at the end with any id.
  Tensor forward(const Tensor& ids, const Adapters& adapters = {}) const;

  /// Those of attention, of the MLPs that are no mixtures of experts, and "lm_head".
  const std::vector<Projection>& projections() const;
  const Tokenizer& tokenizer() const;
  Device device() const;
  DType dtype() const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace wick
