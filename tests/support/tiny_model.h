#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "wick/safetensors.h"

namespace wick::test {

/// A folder with a small random Llama, whose weights are large enough for any mistake to show and
/// are exact in every float dtype. Its tokenizer has one token for each printable ASCII character,
/// numbered as in ASCII, and its chat template prints "<s>role:content<|end|>role:".
class TinyModel {
 public:
  static constexpr std::int32_t kVocabulary = 128;
  /// "<|end|>": the tokenizer's end token. The config names none.
  static constexpr std::int32_t kEndOfTurn = 2;

  /// `changes` is a JSON object whose entries replace those of config.json.
  explicit TinyModel(std::string_view changes = "{}");

  /// Changes config.json further, and leaves the weights as they are.
  void change_config(std::string_view changes);
  TensorMap tensors() const { return load_safetensors(path("model.safetensors")); }
  void save(const TensorMap& tensors) const {
    save_safetensors(path("model.safetensors"), tensors);
  }

  std::string name() const { return folder_.path().string(); }
  std::filesystem::path path(std::string_view file) const { return folder_.path() / file; }
  void write(std::string_view file, std::string_view content) const {
    folder_.write(file, content);
  }

 private:
  TempDir folder_;
  std::string config_;
};

std::vector<std::int32_t> random_tokens(std::int64_t count, unsigned seed);

/// How far a TinyModel's logits in this dtype may be from those in f32.
float logit_tolerance(DType dtype);

inline constexpr DType kFloatDTypes[] = {DType::f32, DType::f16, DType::bf16};

/// Alternates a sliding window of 70 tokens with full attention.
inline constexpr std::string_view kMixedWindows =
    R"({"model_type": "mistral", "sliding_window": 70,
        "layer_types": ["sliding_attention", "full_attention"]})";

}  // namespace wick::test
