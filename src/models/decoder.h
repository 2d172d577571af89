#pragma once

#include <functional>
#include <variant>

#include "models/families.h"
#include "models/gguf_keys.h"
#include "wick/autograd.h"

// What the decoder-only families share: the keys that their configs have in common, the two ends of
// the model, and Llama's attention and MLP.
namespace wick {

/// The defaults are Llama's. A family sets its own before it reads; a size of 0 has none.
struct DecoderConfig : Blueprint {
  /// The sizes, the norms' epsilon, and whether the head is tied. Of a model that also sees or
  /// hears only the text is run, and its part of the config is returned.
  Config read_sizes(const Config& whole);
  /// `slides` tells which layers have the window, unless layer_types does.
  void read_windows(const Config& json, std::int64_t usual,
                    const std::function<bool(std::int64_t)>& slides);
  void read_attention_bias(const Config& json);
  void read_expert_counts(const Config& json);
  /// Qwen's keys for the experts, and for the layers without.
  void read_qwen_experts(const Config& json);
  /// DeepSeek-V3's keys for the router.
  void read_group_router(const Config& json);
  /// Those, and its keys for the shared experts, the dense layers and the layers that draft.
  void read_deepseek_experts(const Config& json, std::int64_t usual_dense);

  std::int64_t layers() const { return std::ssize(windows); }
  /// The experts, with their width and their activation.
  nn::MixtureConfig mixture() const;
  std::optional<StoredLayout> layout() const override;

  // In GGUF. A family's `carry_keys` takes its config in either direction, with the help of these.

  /// The vocabulary, the context, the width, the numbers of layers and query heads, and the biases.
  void carry_sizes(const gguf::Keys& keys, std::string_view epsilon_key = gguf::kRmsNormEpsilon);
  /// Returns each layer's KV heads. With `attends`, which tells it in writing, some may have none.
  std::vector<std::int64_t> carry_heads(const gguf::Keys& keys,
                                        const std::function<bool(std::int64_t)>& attends = {});
  void carry_expert_counts(const gguf::Keys& keys);
  /// Those, where the architecture implies how tokens are routed.
  void carry_plain_router(const gguf::Keys& keys);
  /// Those, where the keys say it.
  void carry_group_router(const gguf::Keys& keys);
  void carry_dense_layers(const gguf::Keys& keys);
  /// The last two, and the shared experts.
  void carry_deepseek_experts(const gguf::Keys& keys);

  virtual gguf::Architecture gguf_architecture() const = 0;
  StoredTensors from_gguf(const TensorMap& tensors) const override;
  bool skips_in_gguf(std::string_view name) const override;
  StoredTensors to_gguf(StoredTensors tensors) const override;
  std::string gguf_name(std::string_view path) const override;

  /// transformers' name for it. The model does not go by it.
  std::string model_type = "llama";
  std::int64_t vocabulary = 0, width = 0, mlp_width = 0;
  std::int64_t heads = 0, kv_heads = 0, head_dim = 0;
  /// For each layer, how many tokens a query sees, its own included. 0 means all.
  std::vector<std::int64_t> windows;
  std::int64_t context = 2048;
  Rope rope;

  /// Multiplies the embeddings by the square root of the width.
  bool scaled_embeddings = false;
  /// Takes logits with the embedding table, unless the weights have a head that differs from it.
  bool tied_embeddings = false;
  float norm_eps = 1e-6F;

  /// Normalizes each head of the queries and the keys, before the rotation.
  bool head_norms = false;
  bool has_sinks = false;
  /// 1 / sqrt(head_dim) unless given.
  std::optional<float> attention_scale;
  /// If positive, a score or a logit s becomes cap × tanh(s / cap).
  float attention_cap = 0, logit_cap = 0;
  bool qkv_bias = false, attention_out_bias = false, mlp_bias = false;

  Activation activation = Activation::silu;
  bool gated_mlp = true;
  std::optional<nn::MixtureConfig> experts;
  /// The layers that have a plain MLP all the same.
  std::vector<std::int64_t> dense_layers;

  /// Whether activations grow beyond what f16 holds.
  bool wide_activations = false;
  /// How its checkpoints differ from Llama's.
  StoredLayout stored;
  /// How many blocks follow the layers in its GGUF file. They draft tokens, and are not run.
  std::int64_t drafting_blocks = 0;
};

/// For `Blueprint::build`.
template <typename M>
std::unique_ptr<Model> build_decoder(const auto& config, const Weights& weights) {
  return std::make_unique<M>(config, config.wide_activations ? weights.with_wide_range() : weights);
}

/// For `Blueprint::headless`.
template <std::derived_from<DecoderConfig> C>
SharedBlueprint without_head(const C& config) {
  auto copy = std::make_shared<C>(config);
  copy->tied_embeddings = true;
  copy->stored.unused.emplace_back("lm_head.");
  return copy;
}

/// For `Family::read_gguf`, from a config that has what the architecture implies.
template <std::derived_from<DecoderConfig> C>
SharedBlueprint read_from_gguf(C config, const gguf::Contents& file) {
  config.carry_keys(gguf::Keys(file));
  return std::make_shared<C>(std::move(config));
}

/// For `Blueprint::describe_in_gguf`.
template <std::derived_from<DecoderConfig> C>
gguf::Description described_in_gguf(C config, const std::string& source) {
  gguf::Description out{source, config.gguf_architecture().name};
  config.carry_keys(gguf::Keys(out));
  return out;
}

/// The embedding and the head. A family adds the layers in between.
class Decoder : public Model {
 public:
  Tensor logits(const Tensor& hidden) const override;
  Tensor last_hidden_state(const Tensor& hidden) const override;

 protected:
  /// With the RMSNorm `model.norm` before the head.
  Decoder(const DecoderConfig& c, const Weights& w);
  Decoder(const DecoderConfig& c, const Weights& w, const std::optional<nn::Norm>& norm,
          bool has_last_position = false);

  /// Each is made from the config, its weights and its index.
  template <typename Layer>
  static std::vector<Layer> load_layers(const auto& c, const Weights& w) {
    std::vector<Layer> layers;
    layers.reserve(c.layers());
    for (std::int64_t i = 0; i < c.layers(); ++i) layers.emplace_back(c, w / "model.layers" / i, i);
    return layers;
  }

  Tensor embed(const Batch& batch) const;
  /// A layer's forward, through `checkpoint` if that was asked for.
  Tensor run(const auto& layer, const Tensor& x, const auto&... rest) const {
    if (!checkpoints_) return layer.forward(x, rest...);
    return checkpoint(
        [&layer, rest...](const Tensor& input) { return layer.forward(input, rest...); }, x);
  }

 private:
  bool checkpoints_;
  double embedding_scale_;
  float logit_cap_;
  nn::Embedding embedding_;
  std::optional<nn::Norm> norm_;
  nn::LmHead head_;
};

/// A decoder whose layers need nothing but the batch and one rotation.
template <typename Layer>
class RotaryDecoder final : public Decoder {
 public:
  RotaryDecoder(const auto& c, const Weights& w)
      : Decoder(c, w), layers_(load_layers<Layer>(c, w)), rope_(w, c.rope, c.head_dim) {}

  Tensor forward(const Batch& batch) const override {
    const fast::Rotation rotation = rope_.forward(batch);
    Tensor x = embed(batch);
    for (const Layer& layer : layers_) x = run(layer, x, batch, rotation);
    return x;
  }

 private:
  std::vector<Layer> layers_;
  nn::RotaryEmbedding rope_;
};

/// Attention with its projections.
class SelfAttention {
 public:
  SelfAttention(const DecoderConfig& c, const Weights& w, std::int64_t layer);

  /// Any `query_scales` are [tokens, 1].
  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                 const nn::MlpStages& stages, const Tensor& query_scales = {}) const;

 private:
  nn::Attention attention_;
  nn::Linear qkv_, out_;
};

/// A layer's MLP, or its mixture of experts.
class FeedForward {
 public:
  FeedForward(const DecoderConfig& c, const Weights& w, std::int64_t layer);

  Tensor forward(const Tensor& x, const nn::MlpStages& stages = {}) const;

 private:
  std::variant<nn::Mlp, nn::MixtureOfExperts> mlp_;
};

}  // namespace wick
