#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "models/decoder.h"
#include "wick/error.h"

// What the decoders share in GGUF: most keys, the names of most tensors, and how those are stored.
namespace wick {
namespace {

constexpr std::string_view kRenormalize = "expert_weights_norm";
constexpr std::string_view kExpertScale = "expert_weights_scale";

std::int64_t vocabulary_of(const gguf::Contents& file) {
  const auto table = file.tensors.find("token_embd.weight");
  const std::int64_t rows =
      table != file.tensors.end() && table->second.dim() == 2 ? table->second.size(0) : 0;
  if (rows < limits::kVocabulary.min || rows > limits::kVocabulary.max) {
    throw Error(fmt::format(
        "{}: has no token_embd.weight of up to {} rows; name a file that holds a whole model",
        file.source, limits::kVocabulary.max));
  }
  return rows;
}

void carry_expert_groups(const gguf::Keys& keys, nn::MixtureConfig& experts) {
  constexpr std::string_view kGroups = "expert_group_count";
  constexpr std::int64_t kMostGroups = 32;
  fast::RouteOptions& routing = experts.routing;
  // llama.cpp takes no groups that are all active.
  if (routing.active_groups == routing.groups) routing.groups = routing.active_groups = 1;
  keys.integer(kGroups, routing.groups, {1, kMostGroups}, 1);
  keys.check_divides(kGroups, routing.groups, experts.count, "experts");
  keys.integer("expert_group_used_count", routing.active_groups, {1, routing.groups},
               routing.groups);
  routing.group_scores = routing.score == fast::Score::sigmoid && routing.groups > 1 ? 2 : 1;
}

enum class Direction : std::uint8_t { reading, writing };

/// How many heads at the front of a tensor are rotated.
std::int64_t rotated_heads(const DecoderConfig& config, std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('.'));
  if (stem.ends_with(".attn_q")) return config.heads;
  if (stem.ends_with(".attn_k")) return config.kv_heads;
  return stem.ends_with(".attn_qkv") ? config.heads + config.kv_heads : 0;
}

/// In transformers, elements i and i + half of a head rotate together. In a file, neighbours do.
StoredTensor paired(const DecoderConfig& config, std::string_view name, const StoredTensor& tensor,
                    Direction direction) {
  const std::int64_t head_dim = config.head_dim;
  const std::int64_t rows = rotated_heads(config, name) * head_dim;
  if (rows == 0 || tensor.shape().rank() == 0 || tensor.shape()[0] < rows) return tensor;
  const std::int64_t pairs = config.rope.turning.value_or(head_dim) / 2;
  return tensor.reordered(head_dim, [=](std::int64_t row) {
    const std::int64_t i = row % head_dim;
    if (row >= rows || i >= 2 * pairs) return row;
    return row - i +
           (direction == Direction::reading ? i % pairs * 2 + i / pairs : i % 2 * pairs + i / 2);
  });
}

/// The tensor that a file calls `name`, as the other side has it. One of the wrong shape is left
/// for the model to refuse.
StoredTensor carried(const DecoderConfig& config, std::string_view name, const StoredTensor& tensor,
                     Direction direction) {
  const bool is_read = direction == Direction::reading;
  const Shape& shape = tensor.shape();
  if (name.ends_with(".ssm_a")) {
    return tensor.converted(DType::f32).transformed(shape, DType::f32, [=](const Tensor& x) {
      return is_read ? log(-x) : -exp(x);
    });
  }
  if (gguf::is_convolution(name) && shape.rank() == (is_read ? 2 : 3))
    return tensor.reshaped(is_read ? Shape{shape[0], 1, shape[1]} : Shape{shape[0], shape[2]});
  if (name.ends_with(".ffn_gate_inp_shexp.weight"))
    return tensor.reshaped(is_read ? Shape{1, shape.numel()} : Shape{shape.numel()});
  return config.gguf_architecture().interleaves_heads ? paired(config, name, tensor, direction)
                                                      : tensor;
}

/// Gives each projection of the experts one tensor, [count, rows, columns], unless it has one.
void stack_experts(StoredTensors& tensors, std::int64_t count) {
  constexpr std::string_view kFirst = ".experts.0.";
  std::vector<std::string> firsts;
  for (const auto& [path, tensor] : tensors) {
    if (path.find(kFirst) != std::string::npos) firsts.push_back(path);
  }
  for (const std::string& first : firsts) {
    const std::string owner = first.substr(0, first.find(kFirst));
    const std::string name = first.substr(owner.size() + kFirst.size());
    std::vector<std::string> paths(count);
    for (std::int64_t i = 0; i < count; ++i)
      paths[i] = fmt::format("{}.experts.{}.{}", owner, i, name);
    const std::string path = fmt::format("{}.experts.{}", owner, name);
    gguf::join(tensors, path, paths);
    StoredTensor& rows = tensors.at(path);
    rows = rows.reshaped({count, rows.shape()[0] / count, rows.shape()[1]});
  }
}

}  // namespace

void DecoderConfig::carry_sizes(const gguf::Keys& keys, std::string_view epsilon_key) {
  using namespace limits;
  if (const gguf::Contents* file = keys.file()) {
    if (!file->keys.flag("attention.causal", true)) {
      file->keys.refuse("attention.causal",
                        "is false, which is not supported; use a model that generates text");
    }
    vocabulary = vocabulary_of(*file);
    tied_embeddings = !file->tensors.contains("output.weight");
    epsilon_key = file->keys.spelling({epsilon_key, gguf::kLayerNormEpsilon});
  }
  keys.put("vocab_size", static_cast<std::uint32_t>(vocabulary));
  keys.exclude(activation != gguf_architecture().activation, "this model's activation function");
  activation = gguf_architecture().activation;

  keys.integer("context_length", context, kPositions);
  context = std::min(context, kMaxContext);
  keys.integer("embedding_length", width, kWidth);
  keys.integer("attention.head_count", heads, kHeads);
  keys.number(epsilon_key, norm_eps, {0, 1});
  std::int64_t blocks = layers();
  keys.integer("block_count", blocks, kLayers);
  if (keys.file() != nullptr) {
    keys.integer("nextn_predict_layers", drafting_blocks, {0, blocks - 1}, 0);
    windows.resize(blocks - drafting_blocks);
  }

  bool has_joined_bias = false;
  keys.inspect("attn_qkv.bias", has_joined_bias);
  keys.inspect("attn_q.bias", qkv_bias);
  qkv_bias |= has_joined_bias;
  keys.inspect("attn_output.bias", attention_out_bias);
  keys.inspect("ffn_down.bias", mlp_bias);
}

std::vector<std::int64_t> DecoderConfig::carry_heads(
    const gguf::Keys& keys, const std::function<bool(std::int64_t)>& attends) {
  using namespace limits;
  std::vector<std::int64_t> in_layers = keys.by_layer(
      gguf::kKvHeads, layers(),
      [&](std::int64_t layer) { return !attends || attends(layer) ? kv_heads : 0; },
      {attends ? 0 : kHeads.min, kHeads.max}, heads);
  kv_heads = std::max(std::ranges::max(in_layers), kHeads.min);
  keys.check_divides(gguf::kKvHeads, kv_heads, heads, "attention heads");

  keys.integer(gguf::kKeySize, head_dim, kHeadDim, width / heads);
  std::int64_t value_dim = head_dim;
  keys.integer(gguf::kValueSize, value_dim, kHeadDim, head_dim);
  if (keys.file() != nullptr && (head_dim % 2 != 0 || value_dim != head_dim)) {
    keys.file()->keys.refuse(gguf::kKeySize,
                             fmt::format("is {}; use a model in which it is even, and equal to {}",
                                         head_dim, gguf::kValueSize));
  }
  return in_layers;
}

void DecoderConfig::carry_expert_counts(const gguf::Keys& keys) {
  using namespace limits;
  keys.integer(gguf::kExpertCount, experts->count, kExperts);
  keys.integer("expert_used_count", experts->routing.active,
               {1, std::min(experts->count, kActiveExperts.max)});
  keys.integer("expert_feed_forward_length", experts->hidden, kWidth,
               mlp_width > 0 ? std::optional(mlp_width) : std::nullopt);
}

void DecoderConfig::carry_plain_router(const gguf::Keys& keys) {
  carry_expert_counts(keys);
  fast::RouteOptions& routing = experts->routing;
  keys.exclude(routing.active_groups < routing.groups, "groups of experts");
  if (keys.is_worth_carrying(kRenormalize, !routing.renormalize))
    keys.flag(kRenormalize, routing.renormalize, true);
  if (keys.is_worth_carrying(kExpertScale, routing.scale != 1))
    keys.number(kExpertScale, routing.scale, limits::kFactor, 1);
}

void DecoderConfig::carry_group_router(const gguf::Keys& keys) {
  carry_expert_counts(keys);
  fast::RouteOptions& routing = experts->routing;
  keys.inspect("exp_probs_b.bias", experts->corrects_scores);
  std::int64_t score =
      routing.score == fast::Score::sigmoid ? gguf::kSigmoidScore : gguf::kSoftmaxScore;
  keys.integer(gguf::kExpertScore, score, {gguf::kSoftmaxScore, gguf::kSigmoidScore},
               experts->corrects_scores ? gguf::kSigmoidScore : gguf::kSoftmaxScore);
  routing.score = score == gguf::kSigmoidScore ? fast::Score::sigmoid : fast::Score::softmax;
  keys.flag(kRenormalize, routing.renormalize, false);
  keys.number(kExpertScale, routing.scale, limits::kFactor, 1);
  carry_expert_groups(keys, *experts);
}

void DecoderConfig::carry_dense_layers(const gguf::Keys& keys) {
  std::int64_t count = std::ssize(dense_layers);
  keys.exclude(count > 0 && dense_layers.back() != count - 1,
               "layers without experts after one with them");
  keys.integer("leading_dense_block_count", count, {0, limits::kLayers.max}, 0);
  dense_layers.resize(count);
  std::iota(dense_layers.begin(), dense_layers.end(), 0);
}

void DecoderConfig::carry_deepseek_experts(const gguf::Keys& keys) {
  constexpr std::int64_t kMostShared = 64;
  carry_group_router(keys);
  carry_dense_layers(keys);
  std::int64_t shared = experts->shared_hidden / experts->hidden;
  keys.integer("expert_shared_count", shared, {0, kMostShared});
  experts->shared_hidden = shared * experts->hidden;
}

bool DecoderConfig::skips_in_gguf(std::string_view name) const {
  for (std::int64_t block = layers(); block < layers() + drafting_blocks; ++block) {
    if (name.starts_with(fmt::format("blk.{}.", block))) return true;
  }
  return gguf::is_spare(name);
}

StoredTensors DecoderConfig::from_gguf(const TensorMap& tensors) const {
  const std::span spellings = gguf_architecture().spellings;
  StoredTensors result;
  for (const auto& [name, tensor] : tensors) {
    if (skips_in_gguf(name)) continue;
    result.emplace(gguf::path_of(spellings, name).value_or(name),
                   carried(*this, name, tensor, Direction::reading));
  }
  return result;
}

StoredTensors DecoderConfig::to_gguf(StoredTensors tensors) const {
  if (experts) stack_experts(tensors, experts->count);
  const gguf::Architecture architecture = gguf_architecture();
  StoredTensors result;
  for (const auto& [path, tensor] : tensors) {
    const std::optional<std::string> name = gguf::name_of(architecture.spellings, path);
    if (!name) gguf::Description{"the model", architecture.name}.refuse("the tensor " + path);
    result.emplace(*name, carried(*this, *name, tensor, Direction::writing));
  }
  return result;
}

std::string DecoderConfig::gguf_name(std::string_view path) const {
  return gguf::name_of(gguf_architecture().spellings, path).value_or(std::string(path));
}

}  // namespace wick
