#include "tasks/quantization.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.h"
#include "engine/footprint.h"
#include "io/ascii.h"

namespace wick {
namespace {

constexpr auto kQuantizations = std::to_array<Quantization>({
    {"f16", 1, DType::f16},
    {"q8_0", 7, DType::q8_0},
    {"q4_0", 2, DType::q4_0},
    {"q4_k_m", 15, DType::q4_k},
    {"q5_k_m", 17, DType::q5_k},
    {"q6_k", 18, DType::q6_k},
});

/// Mixtral's attention is so small beside its experts that more bits there cost next to nothing.
constexpr std::int64_t kMixtralExperts = 8;
/// The same goes for the values of Llama 70B, which eight heads share.
constexpr std::int64_t kLlama70BLayers = 80;

/// "blk.3.attn_v.weight" is an attn_v in layer 3. The name has to outlive this.
struct TensorName {
  explicit TensorName(std::string_view name) : kind(name.substr(0, name.rfind('.'))) {
    constexpr std::string_view kLayers = "blk.";
    if (!kind.starts_with(kLayers)) return;
    kind.remove_prefix(kLayers.size());
    std::from_chars(kind.data(), kind.data() + kind.size(), layer);
    kind.remove_prefix(kind.find('.') + 1);
  }

  bool is_output(const QuantizationTraits& model) const {
    return kind == "output" || (kind == "token_embd" && model.has_tied_head);
  }

  std::string_view kind;
  std::int64_t layer = 0;
};

/// The first and the last eighth of the layers, and every third in between.
bool is_favoured(std::int64_t layer, std::int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

DType preferred(DType usual, const TensorName& tensor, std::int64_t columns,
                const QuantizationTraits& model) {
  const std::string_view kind = tensor.kind;
  if (tensor.is_output(model)) {
    return usual == DType::q8_0 || columns % block_size(usual) != 0 ? DType::q8_0 : DType::q6_k;
  }
  const bool values = kind == "attn_v" || kind == "attn_qkv";
  if (model.experts == kMixtralExperts) {
    if (values || kind == "attn_k") return DType::q8_0;
    if (kind == "attn_output" && usual == DType::q4_k) return DType::q5_k;
  }
  if (usual != DType::q4_k && usual != DType::q5_k) return usual;
  const std::int64_t layers = model.layers;
  if ((values || kind.starts_with("ffn_down")) && is_favoured(tensor.layer, layers)) {
    return DType::q6_k;
  }
  return values && layers == kLlama70BLayers && model.has_grouped_heads ? DType::q5_k : usual;
}

/// One that is at least as fine, with smaller blocks.
DType fallback(DType dtype) {
  switch (dtype) {
    case DType::q4_k: return DType::q5_0;
    case DType::q5_k: return DType::q5_1;
    case DType::q6_k: return DType::q8_0;
    default: return DType::f16;
  }
}

}  // namespace

QuantizationTraits::QuantizationTraits(const std::map<std::string, Shape, std::less<>>& shapes)
    : has_tied_head(!shapes.contains("output.weight")) {
  std::map<std::string_view, std::int64_t> rows;
  for (const auto& [name, shape] : shapes) {
    const TensorName tensor(name);
    layers = std::max(layers, std::min(tensor.layer, limits::kLayers.max) + 1);
    if (shape.rank() == 2) rows[tensor.kind] = shape[0];
  }
  experts = rows["ffn_gate_inp"];
  has_grouped_heads = rows["attn_k"] < rows["attn_q"];
}

const Quantization& Quantization::named(std::string_view name) {
  for (const Quantization& known : kQuantizations) {
    if (ascii::lower(name) == known.name) return known;
  }
  fail("expected a quantization type ({}), but got {}", names(), quote(name));
}

std::string Quantization::names() { return listed(kQuantizations, ", ", &Quantization::name); }

DType Quantization::dtype_of(std::string_view tensor, std::int64_t columns,
                             const QuantizationTraits& model) const {
  const TensorName parsed(tensor);
  // Routers and position tables are small, and every error in them counts.
  if (parsed.kind == "ffn_gate_inp" || parsed.kind == "position_embd") return DType::f32;
  if (!is_quantized(usual)) return usual;
  DType dtype = preferred(usual, parsed, columns, model);
  while (columns % block_size(dtype) != 0) dtype = fallback(dtype);
  return dtype;
}

bool gives_logits(std::string_view tensor, const QuantizationTraits& model) {
  return TensorName(tensor).is_output(model);
}

Weights quantized(const Weights& weights, const ModelConfig& config, std::string_view name) {
  if (name.empty()) return weights;
  const Quantization& type = Quantization::named(name);
  std::map<std::string, Shape, std::less<>> shapes;
  std::string last_norm;
  for (const auto& [path, shape] : Footprint::of(config.build, weights).shapes) {
    const std::string tensor = config.blueprint->gguf_name(path);
    shapes.emplace(tensor, shape);
    if (tensor == "output_norm.weight") last_norm = path;
  }
  return converted(weights, [type, blueprint = config.blueprint, model = QuantizationTraits(shapes),
                             last_norm](std::string_view path, std::int64_t columns) {
    const std::string tensor = blueprint->gguf_name(path);
    return Conversion{type.dtype_of(tensor, columns, model),
                      gives_logits(tensor, model) ? last_norm : ""};
  });
}

}  // namespace wick
