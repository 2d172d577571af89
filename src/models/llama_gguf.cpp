#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "models/llama.h"
#include "wick/error.h"

namespace wick {
namespace {

using namespace limits;

/// What a value of general.architecture implies, beyond what its type does in transformers.
struct Architecture {
  std::string_view name;
  /// transformers' model type, without and with experts.
  std::string_view dense_family = {};
  std::string_view expert_family = {};
  /// The rows of a query or key head are interleaved, so that neighbours rotate together.
  bool interleaves_heads = false;
  /// One tensor holds q, k and v, and one the gate and the up projection.
  bool joins_projections = false;
  gguf::RopeTensors rope = {};
  gguf::UsualWindows windows = {};
  /// The models of this depth scale scores by width / heads rather than by the size of a head.
  std::int64_t odd_scale_layers = 0;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {.name = "llama",
     .dense_family = "llama",
     .expert_family = "mixtral",
     .interleaves_heads = true,
     .rope = {.factors = true, .long_factors = true}},
    {.name = "qwen2", .dense_family = "qwen2", .windows = {.period = 1}},
    {.name = "qwen3", .dense_family = "qwen3", .windows = {.period = 1}},
    {.name = "qwen3moe", .expert_family = "qwen3_moe", .windows = {.period = 1}},
    {.name = "gemma2", .dense_family = "gemma2", .windows = {2, 4096}, .odd_scale_layers = 46},
    {.name = "gemma3", .dense_family = "gemma3_text", .windows = {6}, .odd_scale_layers = 62},
    {.name = "phi3",
     .dense_family = "phi3",
     .joins_projections = true,
     .rope = {.long_factors = true}},
    {.name = "gpt2", .dense_family = "gpt2", .joins_projections = true},
});

const Architecture& architecture_of(const LlamaConfig& config) {
  // GGUF makes fewer distinctions than transformers.
  std::string_view type = config.model_type;
  if (type == "mistral" || type == "ministral") type = "llama";
  if (type == "gemma3") type = "gemma3_text";
  const auto found = std::ranges::find(
      kArchitectures, type,
      config.experts ? &Architecture::expert_family : &Architecture::dense_family);
  if (found == kArchitectures.end()) throw Error(fmt::format("{} cannot be written as GGUF", type));
  return *found;
}

// Keys.

constexpr std::string_view kLayerCount = "block_count";
constexpr std::string_view kKvHeads = "attention.head_count_kv";
constexpr std::string_view kKeySize = "attention.key_length";
constexpr std::string_view kValueSize = "attention.value_length";
constexpr std::string_view kScale = "attention.scale";
constexpr std::string_view kAttentionCap = "attn_logit_softcapping";
constexpr std::string_view kLogitCap = "final_logit_softcapping";
constexpr std::string_view kExpertCount = "expert_count";
constexpr std::string_view kUsedExperts = "expert_used_count";
constexpr std::string_view kExpertWidth = "expert_feed_forward_length";
constexpr std::string_view kRenormalize = "expert_weights_norm";

struct GgufSize {
  std::string_view key;
  std::int64_t LlamaConfig::* field;
  Integers range;
  /// For a key that may be left out, from the sizes before it.
  std::int64_t (*fallback)(const LlamaConfig&) = nullptr;
};

constexpr std::array kGgufSizes = {
    GgufSize{"context_length", &LlamaConfig::context, kPositions},
    GgufSize{"embedding_length", &LlamaConfig::width, kWidth},
    GgufSize{"feed_forward_length", &LlamaConfig::mlp_width, kWidth},
    GgufSize{"attention.head_count", &LlamaConfig::heads, kHeads},
    GgufSize{kKvHeads, &LlamaConfig::kv_heads, kHeads,
             [](const LlamaConfig& c) { return c.heads; }},
    GgufSize{kKeySize, &LlamaConfig::head_dim, kHeadDim,
             [](const LlamaConfig& c) { return c.width / c.heads; }},
};

std::string_view epsilon_key(const LlamaConfig& config) {
  return config.layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
}

/// What a file without the key scales scores by.
float usual_scale(const Architecture& architecture, const LlamaConfig& config) {
  const bool is_odd = std::ssize(config.windows) == architecture.odd_scale_layers;
  const std::int64_t size =
      is_odd ? std::max<std::int64_t>(config.width / config.heads, 1) : config.head_dim;
  return static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
}

LlamaConfig read_family(const Config& keys, const Architecture& architecture) {
  const std::int64_t count = keys.integer(kExpertCount, {0, kExperts.max}, 0);
  const std::string_view family =
      count > 0 ? architecture.expert_family : architecture.dense_family;
  if (family.empty()) {
    keys.refuse(
        kExpertCount,
        fmt::format("is {}, which does not fit the architecture; convert the model again", count));
  }
  if (!keys.flag("attention.causal", true)) {
    keys.refuse("attention.causal",
                "is false, which is not supported; use a model that generates text");
  }
  LlamaConfig config = LlamaConfig::usual(family);
  if (config.experts) config.experts->count = count;
  return config;
}

void read_gguf_sizes(const Config& keys, LlamaConfig& config) {
  for (const GgufSize& size : kGgufSizes) {
    config.*size.field = keys.integer(
        size.key, size.range, size.fallback ? std::optional(size.fallback(config)) : std::nullopt);
  }
  config.context = std::min(config.context, kMaxContext);
  if (config.heads % config.kv_heads != 0) {
    keys.refuse(
        kKvHeads,
        fmt::format("is {}, which does not divide the {} attention heads; convert the model again",
                    config.kv_heads, config.heads));
  }
  if (config.head_dim % 2 != 0 ||
      keys.integer(kValueSize, kHeadDim, config.head_dim) != config.head_dim) {
    keys.refuse(kKeySize, fmt::format("is {}; use a model in which it is even, and equal to {}",
                                      config.head_dim, kValueSize));
  }
}

void read_experts(const Config& keys, LlamaConfig& config) {
  nn::MixtureConfig& experts = *config.experts;
  experts.routing.active =
      keys.integer(kUsedExperts, {1, std::min(experts.count, kActiveExperts.max)});
  experts.hidden = keys.integer(kExpertWidth, kWidth, config.mlp_width);
  experts.routing.renormalize = keys.flag(kRenormalize, true);
}

void write_experts(gguf::Description& out, const LlamaConfig& config) {
  if (!config.dense_layers.empty()) out.refuse("layers without experts");
  out.integer(kExpertCount, config.experts->count);
  out.integer(kUsedExperts, config.experts->routing.active);
  out.integer(kExpertWidth, config.experts->hidden);
  if (config.experts->routing.renormalize) return;
  out.set(kRenormalize, false);
  out.ignored_elsewhere.push_back(kRenormalize);
}

/// What no key says: the size of the vocabulary, the biases, and whether the output is tied.
void inspect_tensors(const TensorMap& tensors, const std::string& source, LlamaConfig& config) {
  const auto table = tensors.find("token_embd.weight");
  config.vocabulary =
      table != tensors.end() && table->second.dim() == 2 ? table->second.size(0) : 0;
  if (config.vocabulary < kVocabulary.min || config.vocabulary > kVocabulary.max) {
    throw Error(fmt::format(
        "{}: has no token_embd.weight of up to {} rows; name a file that holds a whole model",
        source, kVocabulary.max));
  }
  config.tied_embeddings = !tensors.contains("output.weight");
  config.qkv_bias =
      tensors.contains("blk.0.attn_q.bias") || tensors.contains("blk.0.attn_qkv.bias");
  config.attention_out_bias = tensors.contains("blk.0.attn_output.bias");
  config.mlp_bias = tensors.contains("blk.0.ffn_down.bias");
}

// Tensors.

std::vector<gguf::Spelling> spellings_of(const LlamaConfig& config) {
  std::vector<gguf::Spelling> spellings;
  if (config.output_norms) {
    spellings = {{"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
                 {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"}};
  }
  if (config.gated_mlp && architecture_of(config).joins_projections) {
    spellings.push_back({"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"});
  }
  const std::span usual = gguf::llama_names();
  spellings.insert(spellings.end(), usual.begin(), usual.end());
  return spellings;
}

/// Which elements of a head rotate together: i and i + half, as in transformers, or neighbours.
enum class Pairing : std::uint8_t { halves, neighbours };

/// How many heads at the front of a tensor are rotated.
std::int64_t rotated_heads(const LlamaConfig& config, std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('.'));
  if (stem.ends_with(".attn_q")) return config.heads;
  if (stem.ends_with(".attn_k")) return config.kv_heads;
  return stem.ends_with(".attn_qkv") ? config.heads + config.kv_heads : 0;
}

/// A tensor of the wrong shape is left for the model to refuse.
StoredTensor with_pairing(const LlamaConfig& config, std::string_view name,
                          const StoredTensor& tensor, Pairing wanted) {
  const std::int64_t head_dim = config.head_dim;
  const std::int64_t rows =
      architecture_of(config).interleaves_heads ? rotated_heads(config, name) * head_dim : 0;
  if (rows == 0 || tensor.shape().rank() == 0 || tensor.shape()[0] < rows) return tensor;
  const std::int64_t pairs = config.rope.turning.value_or(head_dim) / 2;
  return tensor.reordered(head_dim, [=](std::int64_t row) {
    const std::int64_t i = row % head_dim;
    if (row >= rows || i >= 2 * pairs) return row;
    return row - i +
           (wanted == Pairing::halves ? i % pairs * 2 + i / pairs : i % 2 * pairs + i / 2);
  });
}

/// Replaces the parts, if there are any, by one tensor that holds their rows in turn.
void join(StoredTensors& tensors, const std::string& path, const std::vector<std::string>& paths) {
  if (!tensors.contains(paths.front())) return;
  std::vector<StoredTensor> parts;
  parts.reserve(paths.size());
  for (const std::string& part : paths) parts.push_back(tensors.extract(part).mapped());
  tensors.emplace(path, StoredTensor::concatenated(std::move(parts)));
}

void join_projections(StoredTensors& tensors, const std::string& layer) {
  for (const std::string_view kind : {"weight", "bias"}) {
    const auto path = [&](std::string_view name) {
      return fmt::format("{}.{}_proj.{}", layer, name, kind);
    };
    join(tensors, path("self_attn.qkv"),
         {path("self_attn.q"), path("self_attn.k"), path("self_attn.v")});
    join(tensors, path("mlp.gate_up"), {path("mlp.gate"), path("mlp.up")});
  }
}

/// Gives each projection of the experts one tensor, [count, rows, columns], unless it has one.
void stack_experts(StoredTensors& tensors, const std::string& layer, std::int64_t count) {
  for (const std::string_view name : {"gate_proj.weight", "up_proj.weight", "down_proj.weight"}) {
    const std::string path = fmt::format("{}.mlp.experts.{}", layer, name);
    if (tensors.contains(path)) continue;
    std::vector<std::string> paths(count);
    for (std::int64_t i = 0; i < count; ++i)
      paths[i] = fmt::format("{}.mlp.experts.{}.{}", layer, i, name);
    join(tensors, path, paths);
    StoredTensor& rows = tensors.at(path);
    const Shape shape{count, rows.shape()[0] / count, rows.shape()[1]};
    rows = rows.transformed(shape, rows.dtype(), [=](const Tensor& x) { return x.view(shape); });
  }
}

}  // namespace

std::vector<std::string_view> llama_gguf_architectures() {
  std::vector<std::string_view> names(kArchitectures.size());
  std::ranges::transform(kArchitectures, names.begin(), &Architecture::name);
  return names;
}

SharedBlueprint read_llama_gguf(const gguf::Contents& file) {
  const Architecture& architecture =
      *std::ranges::find(kArchitectures, file.architecture, &Architecture::name);
  const Config& keys = file.keys;
  const auto number = [&](std::string_view key, Numbers range, std::optional<double> fallback) {
    return static_cast<float>(keys.number(key, range, fallback));
  };
  LlamaConfig config = read_family(keys, architecture);
  // Gemma's norms have their 1 added already, and GPT-2's matrices are [out, in].
  config.stored = {};
  inspect_tensors(file.tensors, file.source, config);
  read_gguf_sizes(keys, config);
  config.windows =
      gguf::read_windows(keys, architecture.windows, keys.integer(kLayerCount, kLayers));
  if (!config.learned_positions) {
    // With two ropes, the usual theta is the window's, and would be wrong for the other layers.
    config.rope =
        gguf::read_rope(file, config.head_dim, config.context,
                        config.window_rope ? std::nullopt : std::optional(gguf::kUsualTheta));
  }
  if (config.window_rope) config.window_rope = gguf::read_window_rope(keys, config.rope);
  if (config.experts) read_experts(keys, config);
  config.norm_eps = number(epsilon_key(config), {0, 1}, std::nullopt);
  if (keys.has(kScale) || architecture.odd_scale_layers > 0) {
    config.attention_scale = number(kScale, kFactor, usual_scale(architecture, config));
  }
  // Some files of Gemma 3 state a cap on scores, which neither transformers nor llama.cpp applies.
  if (config.attention_cap > 0)
    config.attention_cap = number(kAttentionCap, {0, kFactor.max}, config.attention_cap);
  config.logit_cap = number(kLogitCap, {0, kFactor.max}, config.logit_cap);
  return std::make_shared<LlamaConfig>(std::move(config));
}

gguf::Description LlamaConfig::describe_in_gguf(const std::string& source) const {
  const Architecture& architecture = architecture_of(*this);
  const LlamaConfig preset = usual(model_type);
  gguf::Description out{source, architecture.name};
  if (activation != preset.activation) out.refuse("this model's activation function");
  if ((preset.attention_cap > 0 && attention_cap == 0) ||
      (preset.logit_cap > 0 && logit_cap == 0)) {
    out.refuse("a model without soft caps");
  }
  out.integer("vocab_size", vocabulary);
  for (const GgufSize& size : kGgufSizes) out.integer(size.key, this->*size.field);
  out.integer(kValueSize, head_dim);
  out.integer(kLayerCount, std::ssize(windows));
  gguf::write_windows(out, architecture.windows, windows);
  if (experts) write_experts(out, *this);
  out.number(epsilon_key(*this), norm_eps);
  if (attention_scale && *attention_scale != usual_scale(architecture, *this)) {
    out.number(kScale, *attention_scale);
    out.ignored_elsewhere.push_back(kScale);
  }
  if (attention_cap > 0) out.number(kAttentionCap, attention_cap);
  if (logit_cap > 0) out.number(kLogitCap, logit_cap);
  if (!learned_positions) gguf::write_rope(out, rope, head_dim, architecture.rope);
  if (window_rope) gguf::write_window_rope(out, *window_rope);
  return out;
}

StoredTensors LlamaConfig::from_gguf(const TensorMap& tensors) const {
  const std::vector<gguf::Spelling> spellings = spellings_of(*this);
  StoredTensors result;
  for (const auto& [name, tensor] : tensors) {
    if (gguf::is_spare(name)) continue;
    result.emplace(gguf::path_of(spellings, name).value_or(name),
                   with_pairing(*this, name, tensor, Pairing::halves));
  }
  return result;
}

StoredTensors LlamaConfig::to_gguf(StoredTensors tensors) const {
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const std::string layer = fmt::format("model.layers.{}", i);
    if (architecture_of(*this).joins_projections) join_projections(tensors, layer);
    if (experts) stack_experts(tensors, layer, experts->count);
  }
  const std::vector<gguf::Spelling> spellings = spellings_of(*this);
  StoredTensors result;
  for (const auto& [path, tensor] : tensors) {
    const std::string name = gguf::name_of(spellings, path).value();
    result.emplace(name, with_pairing(*this, name, tensor, Pairing::neighbours));
  }
  return result;
}

std::string LlamaConfig::gguf_name(std::string_view path) const {
  std::string name = Blueprint::gguf_name(path);
  if (!architecture_of(*this).joins_projections) return name;
  for (const std::string_view part : {".attn_q.", ".attn_k.", ".attn_v."}) {
    if (const std::size_t at = name.find(part); at != std::string::npos)
      name.replace(at, part.size(), ".attn_qkv.");
  }
  return name;
}

}  // namespace wick
