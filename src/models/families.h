#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/gguf.h"
#include "wick/model.h"

// The families of models that write text.
namespace wick {

/// A config that has been read and checked: all that is known of a model before its weights.
class Blueprint {
 public:
  virtual ~Blueprint() = default;

  /// From tensors that have been through `layout` or `from_gguf`.
  virtual std::unique_ptr<Model> build(const Weights& weights) const = 0;
  virtual std::optional<StoredLayout> layout() const { return std::nullopt; }
  /// The same model for a caller that takes no logits, if it can then do without a head. Else null.
  virtual std::shared_ptr<const Blueprint> headless() const { return nullptr; }
  /// The module of transformers' model that holds a projection, as PEFT's files name it. Several
  /// may share one. Unless given, it goes by the checkpoint's tensors.
  virtual std::optional<std::string> module_of(std::string_view /*projection*/) const {
    return std::nullopt;
  }

  // Only for a family that has a form in GGUF.

  /// A file's tensors as transformers stores them, so that `layout` applies next.
  virtual StoredTensors from_gguf(const TensorMap& tensors) const;
  /// Whether the model has no use for a file's tensor.
  virtual bool skips_in_gguf(std::string_view name) const { return gguf::is_spare(name); }
  /// Refuses by name what GGUF cannot express.
  virtual gguf::Description describe_in_gguf(const std::string& source) const;
  /// From tensors that `build` has accepted.
  virtual StoredTensors to_gguf(StoredTensors tensors) const;
  /// The tensor of a GGUF file that holds the one at `path`. Its role decides how it is quantized.
  virtual std::string gguf_name(std::string_view path) const;
};
using SharedBlueprint = std::shared_ptr<const Blueprint>;

struct Family {
  /// transformers' names for a kind of model, and for its class that writes text.
  struct Type {
    std::string_view model_type, architecture;
  };

  std::vector<Type> types;
  SharedBlueprint (*read)(const Config& json, std::string_view model_type);
  /// Values of general.architecture.
  std::vector<std::string_view> gguf_architectures;
  SharedBlueprint (*read_gguf)(const gguf::Contents& file);
};

/// Both refuse by name a model of any other type or task.
SharedBlueprint read_blueprint(const Config& json);
const Family& gguf_family(const Config& general);

bool writes_text(std::string_view model_type);
/// Sends Whisper to the commands that run it.
void refuse_speech_model(const Config& json);

/// Where a config may say that its checkpoint is quantized. MLX writes the first.
inline constexpr std::array<std::string_view, 3> kQuantizationKeys = {
    "quantization", "quantization_config", "compression_config"};

Family llama_family();
Family qwen3_5_family();
Family qwen4_family();
Family gemma4_family();
Family deepseek_family();
Family nemotron_h_family();
Family lfm2_family();
Family t5_family();

}  // namespace wick
