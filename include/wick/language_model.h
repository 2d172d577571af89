#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"
#include "wick/module.h"
#include "wick/tensor.h"
#include "wick/tokenizer.h"

namespace wick {

struct LanguageModelOptions {
  // As in GeneratorOptions.
  HubOptions hub;
  std::optional<Device> device;
  std::optional<DType> dtype;
  std::string quantization;
  std::shared_ptr<const struct ModelFamily> family;

  /// Makes every weight a parameter, in f32 unless a dtype is given.
  bool trainable = false;
  /// Keeps only each layer's input for backward, which runs the layer again.
  bool gradient_checkpointing = false;
};

/// Any model that Generator runs, as a differentiable function. Unless its weights are trainable,
/// what learns are the adapters that a call brings. Copies share the weights.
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

  static constexpr std::int64_t kShardSize = 5'000'000'000;

  /// `model` is a hub id, a folder or a weight file.
  explicit LanguageModel(std::string_view model, const LanguageModelOptions& options = {});

  /// From [batch, tokens] ids, on any device, to f32 [batch, tokens, vocabulary] logits. No token
  /// sees a later one, so shorter sequences may be padded at the end with any id.
  Tensor forward(const Tensor& ids, const Adapters& adapters = {}) const;

  /// None unless it is trainable. Their names are as a Llama has them.
  Tensors parameters() const;
  nn::NamedTensors named_parameters() const;

  /// Writes a folder that transformers loads, with the source's config, tokenizer and generation
  /// files. Unless given, the dtype is that of the parameters, or else the source's. Earlier files
  /// are replaced only once all are complete, and the source's never.
  void save(const std::filesystem::path& folder, std::optional<DType> dtype = {},
            std::int64_t max_shard_size = kShardSize) const;

  /// Those of attention, of the MLPs that are no mixtures of experts, and "lm_head".
  const std::vector<Projection>& projections() const;
  const Tokenizer& tokenizer() const;
  Device device() const;
  DType dtype() const;

 private:
  friend class LoraModel;
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace wick
