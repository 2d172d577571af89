#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nn/lora.h"
#include "tasks/tune/outline.h"
#include "tasks/tune/peft_config.h"

// LoRA adapters in PEFT's format: adapter_config.json, and adapter_model.safetensors or .bin.
namespace wick {

inline constexpr std::string_view kAdapterWeights = "adapter_model.safetensors";
/// A factor's name is the first of these, its module's name, and one of the others.
inline constexpr std::string_view kPeftWrapper = "base_model.model.";
inline constexpr std::string_view kFactorA = ".lora_A.weight", kFactorB = ".lora_B.weight";

/// An adapter that fits a model.
struct PeftLora {
  struct Layer {
    LinearModule module;
    /// [rank, in] and [out, rank].
    Tensor a, b;
    double alpha = 0;
  };

  double scale_of(const Layer& layer) const;
  /// Copies of the present values.
  LoraWeights by_projection() const;

  std::vector<Layer> layers;
  bool is_rslora = false;
  double dropout = 0;
};

/// An adapter's files, before its base is at hand.
class PeftFiles {
 public:
  /// Throws if there is no adapter, or if it has a feature that is not supported.
  explicit PeftFiles(ModelSource& source);

  const PeftConfig& config() const { return config_; }
  /// Throws if the adapter is for another model. The factors are in f32 on the CPU.
  PeftLora fitted_to(const Outline& model) const;

 private:
  std::string name_;
  PeftConfig config_;
  StoredTensors tensors_;
};

}  // namespace wick
