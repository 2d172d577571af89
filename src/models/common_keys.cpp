#include "models/common_keys.h"

namespace wick {

void refuse_quantization(const Config& json) {
  // MLX writes the shorter key.
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    if (const Config settings = json.object(key); !settings.empty()) {
      json.unsupported(key, settings.text("quant_method", "set"),
                       "f32, f16 or bf16 weights, or a GGUF file");
    }
  }
}

Activation read_activation(const Config& json, std::string_view key, Activation fallback) {
  if (!json.has(key)) return fallback;
  const std::string name = json.text(key, "");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::gelu_tanh;
  json.unsupported(key, name, "silu, relu, gelu or gelu_pytorch_tanh");
}

}  // namespace wick
