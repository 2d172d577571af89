#include "models/deepseek.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/config_checks.h"

namespace wick {
namespace {

class LightningIndexer {
 public:
  LightningIndexer(const DeepSeekConfig& c, const Weights& w)
      : rotate_(c.index_rotates_neighbours ? nn::rotate_neighbours : fast::rotate),
        query_(w / "wq_b", c.query_rank, c.index_heads * c.index.dim, false),
        key_(w / "wk", c.width, c.index.dim, false),
        head_weights_(w / "weights_proj", c.width, c.index_heads, false),
        key_norm_(w / "k_norm", c.index.dim, {.eps = 1e-6}),
        index_(w, c.index) {}

  fast::ChosenKeys forward(const Tensor& x, const Tensor& query_latent, const Batch& batch,
                           const fast::Rotation& rotation) const {
    const NoGrad choices_have_none;
    const Tensor k = key_norm_.forward(key_.forward(x)).unsqueeze(1);
    const Tensor q = query_.forward(query_latent).view({x.size(0), -1, k.size(2)});
    return index_.forward(rotate_(q, batch.positions, rotation),
                          rotate_(k, batch.positions, rotation).squeeze(1), batch,
                          head_weights_.forward(x, {.f32_output = true}));
  }

 private:
  decltype(&fast::rotate) rotate_;
  nn::Linear query_, key_, head_weights_;
  nn::LayerNorm key_norm_;
  nn::KeyIndex index_;
};

class DeepSeekLayer {
 public:
  DeepSeekLayer(const DeepSeekConfig& c, const Weights& w, std::int64_t index)
      : attention_norm_(w / "input_layernorm", c.width, c.norm_eps),
        mlp_norm_(w / "post_attention_layernorm", c.width, c.norm_eps),
        attention_(w / "self_attn", c.latent),
        in_(w / "self_attn", c.width,
            {c.query_rank > 0 ? nn::Linear::Part{"q_a_proj", c.query_rank, c.qkv_bias}
                              : nn::Linear::Part{"q_proj", attention_.queries(), false},
             {"kv_a_proj_with_mqa", c.latent.rank + c.latent.rope_dim, c.qkv_bias}}),
        out_(w / "self_attn.o_proj", attention_.values(), c.width, c.attention_out_bias),
        mlp_(c, w / "mlp", index) {
    if (c.query_rank == 0) return;
    query_norm_.emplace(w / "self_attn.q_a_layernorm", c.query_rank, c.latent.norm_eps);
    query_.emplace(w / "self_attn.q_b_proj", c.query_rank, attention_.queries(), false);
    if (!c.indexes.empty() && c.indexes[index]) indexer_.emplace(c, w / "self_attn.indexer");
  }

  bool indexes() const { return indexer_.has_value(); }

  /// If it `indexes`, it sets the choice. Otherwise it follows it.
  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                 const std::shared_ptr<fast::ChosenKeys>& chosen) const {
    const Tensors q_and_kv = in_.split(in_.forward(x, {.norm = &attention_norm_}));
    Tensor q = q_and_kv[0];
    if (query_) {
      const Tensor latent = query_norm_->forward(q);
      if (indexer_)
        *chosen = indexer_->forward(attention_norm_.forward(x), latent, batch, rotation);
      q = query_->forward(latent);
    }
    const Tensor h =
        out_.forward(attention_.forward(q, q_and_kv[1], batch, rotation, *chosen), {.residual = x});
    return mlp_.forward(h, {&mlp_norm_, h});
  }

 private:
  nn::RMSNorm attention_norm_, mlp_norm_;
  nn::LatentAttention attention_;
  nn::Linear in_, out_;
  FeedForward mlp_;
  std::optional<nn::RMSNorm> query_norm_;
  std::optional<nn::Linear> query_;
  std::optional<LightningIndexer> indexer_;
};

class DeepSeek final : public Decoder {
 public:
  DeepSeek(const DeepSeekConfig& c, const Weights& w)
      : Decoder(c, w),
        layers_(load_layers<DeepSeekLayer>(c, w)),
        rope_(w, c.rope, c.latent.rope_dim) {}

  Tensor forward(const Batch& batch) const override {
    const fast::Rotation rotation = rope_.forward(batch);
    Tensor x = embed(batch);
    std::shared_ptr<fast::ChosenKeys> chosen;
    for (const DeepSeekLayer& layer : layers_) {
      // A checkpointed layer runs again later, and has to find the same choice then.
      if (!chosen || layer.indexes()) chosen = std::make_shared<fast::ChosenKeys>();
      x = run(layer, x, batch, rotation, chosen);
    }
    return x;
  }

 private:
  std::vector<DeepSeekLayer> layers_;
  nn::RotaryEmbedding rope_;
};

/// Where transformers' defaults differ from type to type.
struct DeepSeekType {
  Family::Type type;
  std::int64_t query_rank, plain_dim, value_dim, dense_layers;
  fast::RouteOptions routing;
  /// 0 without sparse attention.
  std::int64_t index_heads = 0;
};

std::vector<DeepSeekType> deepseek_types() {
  constexpr fast::Score kSigmoid = fast::Score::sigmoid;
  const fast::RouteOptions v3{
      .active = 8, .score = kSigmoid, .groups = 8, .active_groups = 4, .scale = 2.5};
  return {{{"deepseek_v2", "DeepseekV2ForCausalLM"}, 1536, 128, 128, 0, {.renormalize = false}},
          {{"deepseek_v3", "DeepseekV3ForCausalLM"}, 1536, 128, 128, 3, v3},
          {{"deepseek_v32", "DeepseekV32ForCausalLM"}, 1536, 128, 128, 3, v3, 64},
          {{"kimi_k2", "DeepseekV3ForCausalLM"}, 1536, 128, 128, 3, v3},
          {{"kimi_k25", "KimiK25ForConditionalGeneration"}, 1536, 128, 128, 3, v3},
          {{"glm4_moe_lite", "Glm4MoeLiteForCausalLM"},
           768,
           192,
           256,
           1,
           {.active = 4, .score = kSigmoid, .scale = 1.8F}},
          {{"glm_moe_dsa", "GlmMoeDsaForCausalLM"},
           2048,
           192,
           256,
           3,
           {.active = 8, .score = kSigmoid, .scale = 2.5},
           32}};
}

void read_latent_attention(const Config& json, const DeepSeekType& usual, DeepSeekConfig& c) {
  using namespace limits;
  c.query_rank =
      json.is_null("q_lora_rank") ? 0 : json.integer("q_lora_rank", kWidth, usual.query_rank);
  nn::LatentAttentionConfig& latent = c.latent;
  latent = {.heads = c.heads,
            .rank = json.integer("kv_lora_rank", kHeadDim, 512),
            .plain_dim = json.integer("qk_nope_head_dim", kHeadDim, usual.plain_dim),
            .rope_dim = json.integer("qk_rope_head_dim", kHeadDim, 64),
            .value_dim = json.integer("v_head_dim", kHeadDim, usual.value_dim),
            .rotates_neighbours = json.flag("rope_interleave", true)};
  // transformers ignores the key in these, and other engines obey it.
  if (!latent.rotates_neighbours && (usual.index_heads > 0 || c.model_type == "deepseek_v2"))
    json.unsupported("rope_interleave", "false", "an interleaved rope");
  if (latent.rope_dim % 2 != 0) json.refuse("qk_rope_head_dim", "must be even; correct it");
  c.rope = Rope::read(json, latent.rope_dim, {.context = c.context, .may_be_partial = false});
  c.yarn_growth = Rope::scaling_in(json).number("mscale_all_dim", {0, kFactor.max}, 0);
  c.settle_scale();
}

void read_indexers(const Config& json, const DeepSeekType& usual, DeepSeekConfig& c) {
  using namespace limits;
  if (c.query_rank == 0)
    json.refuse("q_lora_rank", "is null, and the indexers need it; correct it");
  c.index_heads = json.integer("index_n_heads", kHeads, usual.index_heads);
  c.index = {.dim = json.integer("index_head_dim", {c.latent.rope_dim, kHeadDim.max}, 128),
             .budget = json.integer("index_topk", {1, kMaxContext}, 2048)};
  c.index_rotates_neighbours = json.flag("indexer_rope_interleave", c.model_type == "glm_moe_dsa");
  if (json.has("index_topk_pattern") && !json.has("indexer_types"))
    json.refuse("index_topk_pattern", "is not supported; list the layers in indexer_types");
  const std::vector<std::size_t> kinds =
      read_layer_kinds(json, "indexer_types", c.layers(), {"full", "shared"});
  const std::int64_t period = json.integer("index_topk_freq", kLayers, 1);
  const std::int64_t offset = json.integer("index_skip_topk_offset", {0, kLayers.max}, 2);
  for (std::int64_t i = 0; i < c.layers(); ++i) {
    c.indexes.push_back(kinds.empty() ? std::max<std::int64_t>(i - offset + 1, 0) % period == 0
                                      : kinds[i] == 0);
  }
  c.settle_indexers(json, "indexer_types");
}

/// V2 states how it routes, and has its groups only for one of the ways.
void read_v2_router(const Config& json, nn::MixtureConfig& experts) {
  const std::string method = json.text("topk_method", "greedy");
  if (method == "greedy") {
    experts.routing.groups = experts.routing.active_groups = 1;
  } else if (method != "group_limited_greedy") {
    json.unsupported("topk_method", method, "greedy or group_limited_greedy");
  }
  if (experts.routing.renormalize) json.unsupported("norm_topk_prob", "true", "plain shares");
  experts.shared_hidden = experts.hidden * json.integer("n_shared_experts", {0, 64}, 2);
}

SharedBlueprint read_deepseek(const Config& whole, std::string_view model_type) {
  const std::vector<DeepSeekType> types = deepseek_types();
  const DeepSeekType& usual = *std::ranges::find(
      types, model_type, [](const DeepSeekType& each) { return each.type.model_type; });
  auto config = std::make_shared<DeepSeekConfig>();
  DeepSeekConfig& c = *config;
  c.model_type = model_type;
  c.head_dim = 64;
  c.context = 4096;
  c.norm_eps = model_type.starts_with("glm") ? 1e-5F : 1e-6F;
  const Config json = c.read_sizes(whole);
  c.activation = json.activation("hidden_act", c.activation);
  c.mlp_bias = json.flag("mlp_bias", false);
  c.read_attention_bias(json);
  read_latent_attention(json, usual, c);
  if (usual.index_heads > 0) read_indexers(json, usual, c);
  c.experts = {.routing = usual.routing};
  c.read_deepseek_experts(json, usual.dense_layers);
  if (model_type == "deepseek_v2") read_v2_router(json, *c.experts);
  return config;
}

}  // namespace

std::unique_ptr<Model> DeepSeekConfig::build(const Weights& weights) const {
  return build_decoder<DeepSeek>(*this, weights);
}

void DeepSeekConfig::settle_scale() {
  const auto* yarn = std::get_if<Rope::Yarn>(&rope.scaling);
  const double gain = yarn != nullptr ? Rope::Yarn::magnitude_for(yarn->factor, yarn_growth) : 1;
  latent.scale = static_cast<float>(
      gain * gain / std::sqrt(static_cast<double>(latent.plain_dim + latent.rope_dim)));
}

void DeepSeekConfig::settle_indexers(const Config& json, std::string_view key) {
  if (!indexes.front()) json.refuse(key, "leaves the first layer without an indexer; correct it");
  for (std::int64_t i = 0; i < layers(); ++i) {
    if (!indexes[i]) stored.unused.push_back(fmt::format("layers.{}.self_attn.indexer.", i));
  }
}

Family deepseek_family() {
  Family family{{}, read_deepseek, {"deepseek2", "deepseek32", "glm-dsa"}, read_deepseek_gguf};
  for (const DeepSeekType& each : deepseek_types()) family.types.push_back(each.type);
  return family;
}

}  // namespace wick
