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

/// Routers, gates, norms and position tables are small, and every error in them counts.
constexpr auto kExactKinds =
    std::to_array<std::string_view>({"ffn_gate_inp", "ffn_gate_inp_shexp", "hc_attn_inject",
                                     "hc_ffn_inject", "indexer.proj", "ssm_norm", "position_embd"});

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

  bool holds_values() const { return kind == "attn_v" || kind.starts_with("attn_qkv"); }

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
  if (tensor.is_output(model) || (kind == "per_layer_token_embd" && model.has_tied_head)) {
    return usual == DType::q8_0 || columns % block_size(usual) != 0 ? DType::q8_0 : DType::q6_k;
  }
  const bool values = tensor.holds_values();
  if (model.experts == kMixtralExperts) {
    if (values || kind == "attn_k") return DType::q8_0;
    if (kind == "attn_output" && usual == DType::q4_k) return DType::q5_k;
  }
  if (usual != DType::q4_k && usual != DType::q5_k) return usual;
  if (kind.starts_with("ffn_down") && is_favoured(tensor.layer, model.layers)) return DType::q6_k;
  if (!values) return usual;
  const std::vector<std::int64_t>& among = model.value_layers;
  if (is_favoured(std::ranges::find(among, tensor.layer) - among.begin(), std::ssize(among)))
    return DType::q6_k;
  return model.layers == kLlama70BLayers && model.has_grouped_heads ? DType::q5_k : usual;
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
    if (tensor.holds_values() && name.ends_with(".weight")) value_layers.push_back(tensor.layer);
    if (name == "output_norm.weight" || name == "token_embd_norm.weight") last_norm = name;
  }
  std::ranges::sort(value_layers);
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

DType Quantization::dtype_of(std::string_view tensor, std::int64_t columns, DType stored,
                             const QuantizationTraits& model) const {
  const TensorName parsed(tensor);
  if (std::ranges::count(kExactKinds, parsed.kind) > 0 || gguf::is_convolution(tensor))
    return DType::f32;
  // Experts are published so. Any other type would lose more or be larger.
  if (stored == DType::mxfp4 && parsed.kind.ends_with("_exps")) return stored;
  if (parsed.kind == "per_layer_model_proj") return DType::f16;
  if (!is_quantized(usual)) return usual;
  DType dtype = preferred(usual, parsed, columns, model);
  while (columns % block_size(dtype) != 0) dtype = fallback(dtype);
  return dtype;
}

bool follows_last_norm(std::string_view tensor, const QuantizationTraits& model) {
  return !model.last_norm.empty() && TensorName(tensor).is_output(model);
}

Weights quantized(const Weights& weights, const ModelConfig& config, std::string_view name) {
  if (name.empty()) return weights;
  const Quantization& type = Quantization::named(name);
  std::map<std::string, Shape, std::less<>> shapes;
  std::map<std::string, std::string> paths;
  std::map<std::string, DType, std::less<>> stored;
  for (const auto& [path, shape] : Footprint::of(config.build, weights).shapes) {
    const std::string tensor = config.blueprint->gguf_name(path);
    shapes.emplace(tensor, shape);
    paths.emplace(tensor, path);
    if (const StoredTensor* found = WeightsImpl::of(weights).find(path))
      stored.emplace(path, found->dtype());
  }
  const QuantizationTraits model(shapes);
  // Random weights stand for what the config says is stored.
  const DType assumed = config.is_mxfp4 ? DType::mxfp4 : config.stored_dtype;
  return converted(weights, [=, blueprint = config.blueprint, last_norm = paths[model.last_norm]](
                                std::string_view path, std::int64_t columns) {
    const std::string tensor = blueprint->gguf_name(path);
    const auto found = stored.find(path);
    return Conversion{
        type.dtype_of(tensor, columns, found != stored.end() ? found->second : assumed, model),
        follows_last_norm(tensor, model) ? last_norm : ""};
  });
}

}  // namespace wick
