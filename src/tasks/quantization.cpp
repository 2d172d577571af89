#include "tasks/quantization.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>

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
    {"iq4_xs", 30, DType::iq4_xs},
    {"fp8", std::nullopt, DType::fp8_w8a8},
    {"nvfp4", std::nullopt, DType::nvfp4_256},
    {"int4", std::nullopt, DType::int4_128},
});

/// Mixtral's attention is so small beside its experts that more bits there cost next to nothing.
constexpr std::int64_t kMixtralExperts = 8;
/// The same goes for the values of Llama 70B, which eight heads share.
constexpr std::int64_t kLlama70BLayers = 80;
/// And in iq4_xs, for any values that so many heads share.
constexpr std::int64_t kLargeHeadGroup = 4;

/// Routers, gates, norms and position tables are small, and every error in them counts.
constexpr auto kExactKinds =
    std::to_array<std::string_view>({"ffn_gate_inp", "ffn_gate_inp_shexp", "hc_attn_inject",
                                     "hc_ffn_inject", "indexer.proj", "ssm_norm", "position_embd"});

/// The tables, the head, and a delta net's gates.
constexpr auto kSparedKinds =
    std::to_array<std::string_view>({"token_embd", "per_layer_token_embd", "per_layer_model_proj",
                                     "output", "ssm_alpha", "ssm_beta", "ssm_ba"});

/// "blk.3.attn_v.weight" is an attn_v in layer 3. The name has to outlive this.
struct TensorName {
  explicit TensorName(std::string_view name) : whole(name), kind(name.substr(0, name.rfind('.'))) {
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

  bool stays_exact() const {
    return std::ranges::count(kExactKinds, kind) > 0 || gguf::is_convolution(whole);
  }
  /// Whether the tools that quantize checkpoints take it by default.
  bool is_projection() const {
    return !stays_exact() && std::ranges::count(kSparedKinds, kind) == 0;
  }

  std::string_view whole, kind;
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
    if (kind == "attn_output" && (usual == DType::q4_k || usual == DType::iq4_xs))
      return DType::q5_k;
  }
  if (usual == DType::iq4_xs) {
    const bool is_early_down = kind.starts_with("ffn_down") && tensor.layer < model.layers / 8;
    return is_early_down || (values && model.head_group >= kLargeHeadGroup) ? DType::q5_k : usual;
  }
  if (usual != DType::q4_k && usual != DType::q5_k) return usual;
  if (kind.starts_with("ffn_down") && is_favoured(tensor.layer, model.layers)) return DType::q6_k;
  if (!values) return usual;
  const std::vector<std::int64_t>& among = model.value_layers;
  if (is_favoured(std::ranges::find(among, tensor.layer) - among.begin(), std::ssize(among)))
    return DType::q6_k;
  return model.layers == kLlama70BLayers && model.head_group > 1 ? DType::q5_k : usual;
}

/// One that is at least as fine, with smaller blocks.
DType fallback(DType dtype) {
  switch (dtype) {
    case DType::q4_k: return DType::q5_0;
    case DType::q5_k: return DType::q5_1;
    case DType::q6_k: return DType::q8_0;
    case DType::iq4_xs: return DType::iq4_nl;
    default: return DType::f16;
  }
}

/// f32 would make the activations f32 too.
DType in_16_bits(DType stored) { return stored == DType::bf16 ? stored : DType::f16; }

std::vector<Quantization> quantizations_in_gguf() {
  std::vector<Quantization> some;
  std::ranges::copy_if(kQuantizations, std::back_inserter(some),
                       [](const Quantization& each) { return each.file_type.has_value(); });
  return some;
}

}  // namespace

QuantizationTraits::QuantizationTraits(const std::map<std::string, Shape, std::less<>>& shapes)
    : has_tied_head(!shapes.contains("output.weight")) {
  std::map<std::string_view, std::int64_t> rows, columns;
  for (const auto& [name, shape] : shapes) {
    const TensorName tensor(name);
    layers = std::max(layers, std::min(tensor.layer, limits::kLayers.max) + 1);
    if (shape.rank() == 2) {
      rows[tensor.kind] = shape[0];
      columns[tensor.kind] = shape[1];
    }
    if (tensor.holds_values() && name.ends_with(".weight")) value_layers.push_back(tensor.layer);
    if (name == "output_norm.weight" || name == "token_embd_norm.weight") last_norm = name;
  }
  std::ranges::sort(value_layers);
  experts = rows["ffn_gate_inp"];
  const std::int64_t queries = columns["attn_output"];
  const std::int64_t keys =
      rows.contains("attn_k") ? rows["attn_k"] : (rows["attn_qkv"] - queries) / 2;
  if (keys > 0) head_group = queries / keys;
}

const Quantization& Quantization::named(std::string_view name) {
  for (const Quantization& known : kQuantizations) {
    if (ascii::lower(name) == known.name) return known;
  }
  fail("expected a quantization type ({}), but got {}", names(), quote(name));
}

const Quantization& Quantization::named_in_gguf(std::string_view name) {
  const Quantization& type = named(name);
  if (type.file_type) return type;
  fail("GGUF has no type {}; choose one of {}, or quantize while loading, with --quant {}",
       quote(type.name), names_in_gguf(), type.name);
}

std::string Quantization::names() { return listed(kQuantizations, ", ", &Quantization::name); }
std::string Quantization::names_in_gguf() {
  return listed(quantizations_in_gguf(), ", ", &Quantization::name);
}

DType Quantization::dtype_of(std::string_view tensor, std::int64_t columns, DType stored,
                             const QuantizationTraits& model) const {
  const TensorName parsed(tensor);
  // Experts are published so. Any other type would lose more or be larger.
  if (stored == DType::mxfp4 && parsed.kind.ends_with("_exps")) return stored;
  if (!file_type) {
    const DType spared = is_quantized(stored) ? stored : in_16_bits(stored);
    if (!parsed.is_projection()) return spared;
    return prequantized::with_blocks_dividing(usual, columns).value_or(spared);
  }
  if (parsed.stays_exact()) return DType::f32;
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
  for (const auto& [path, shape] : Footprint::of(config.build, weights).shapes) {
    const std::string tensor = config.blueprint->gguf_name(path);
    shapes.emplace(tensor, shape);
    paths.emplace(tensor, path);
  }
  const QuantizationTraits model(shapes);
  const Weights in_halves = WeightsImpl::changed(weights, [&](WeightsImpl& impl) {
    impl.stored = type.file_type ? DType::f16 : in_16_bits(impl.stored);
  });
  return converted(in_halves, [=, blueprint = config.blueprint, last_norm = paths[model.last_norm]](
                                  std::string_view path, std::int64_t columns) {
    const std::string tensor = blueprint->gguf_name(path);
    const DType stored = WeightsImpl::of(weights).dtype_of(path, columns);
    return Conversion{type.dtype_of(tensor, columns, stored, model),
                      follows_last_norm(tensor, model) ? last_norm : ""};
  });
}

Weights quantized_by_scheme(const Weights& weights, const ModelConfig& config) {
  const StoredLayout layout = config.blueprint->layout().value_or(StoredLayout());
  return converted(
      weights, [scheme = config.scheme->renamed(layout), blueprint = config.blueprint,
                floats = config.stored_dtype](std::string_view path, std::int64_t columns) {
        const std::string tensor = blueprint->gguf_name(path);
        const std::optional<prequantized::Coding> coding =
            scheme.coding_of(path.substr(0, path.rfind('.')), TensorName(tensor).is_projection());
        return Conversion{coding ? coding->dtype_for(columns).value_or(floats) : floats};
      });
}

}  // namespace wick
