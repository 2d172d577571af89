#include "models/gemma4.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace wick {
namespace {

/// By the layers that made them, for one forward.
using SharedKeys = std::shared_ptr<std::map<std::int64_t, nn::KeysAndValues>>;

class Gemma4Attention {
 public:
  /// `source` is that of an earlier layer, unless this one has its own keys.
  Gemma4Attention(const Gemma4Config& c, const Weights& w, std::int64_t layer,
                  const Gemma4Attention* source)
      : source_(c.source_of(layer)),
        head_dim_(c.slides(layer) ? c.head_dim : c.global_head_dim),
        attention_(
            source != nullptr
                ? source->attention_
                : nn::Attention(w, {.heads = c.heads,
                                    .kv_heads = c.slides(layer) ? c.kv_heads : c.global_kv_heads,
                                    .head_dim = head_dim_,
                                    .window = c.windows[layer],
                                    .scale = 1,
                                    .head_norm_eps = c.norm_eps})),
        qkv_(w, c.width, projections(c, layer)),
        out_(w / "o_proj", attention_.queries(), c.width, c.attention_out_bias),
        value_norm_{.weight = ones({head_dim_}, w.dtype(), w.device()), .eps = c.norm_eps} {
    if (source != nullptr) query_norm_.emplace(w / "q_norm", head_dim_, c.norm_eps);
    for (std::int64_t later = c.first_shared; later < c.layers(); ++later)
      is_shared_ |= c.source_of(later) == layer;
  }

  /// Whether later layers attend to its keys.
  bool is_shared() const { return is_shared_; }

  Tensor forward(const Tensor& x, const nn::Norm& norm, const Batch& batch,
                 const fast::Rotation& rotation, const SharedKeys& shared) const {
    const Tensors parts = qkv_.split(qkv_.forward(x, {.norm = &norm}));
    const auto by_head = [&](const Tensor& y) { return y.reshape({x.size(0), -1, head_dim_}); };
    Tensor q;
    if (query_norm_) {
      q = fast::rotate(query_norm_->forward(by_head(parts[0])), batch.positions, rotation);
    } else {
      const Tensor v = fast::normalize(by_head(parts.back()), value_norm_);
      if (!is_shared_)
        return out_.forward(attention_.forward(parts[0], parts[1], v, batch, rotation));
      std::tie(q, (*shared)[source_]) = attention_.store(parts[0], parts[1], v, batch, rotation);
    }
    return out_.forward(attention_.attend(q, shared->at(source_), batch));
  }

 private:
  std::vector<nn::Linear::Part> projections(const Gemma4Config& c, std::int64_t layer) const {
    std::vector<nn::Linear::Part> parts{{"q_proj", attention_.queries(), c.qkv_bias}};
    if (source_ != layer) return parts;
    parts.push_back({"k_proj", attention_.keys(), c.qkv_bias});
    if (c.slides(layer) || !c.keys_are_values)
      parts.push_back({"v_proj", attention_.keys(), c.qkv_bias});
    return parts;
  }

  std::int64_t source_, head_dim_;
  nn::Attention attention_;
  nn::Linear qkv_, out_;
  fast::Norm value_norm_;
  /// Only in a layer without keys, since Attention applies it otherwise.
  std::optional<nn::RMSNorm> query_norm_;
  bool is_shared_ = false;
};

/// They run beside the MLP, and each of the two has a norm of its own.
class Gemma4Experts {
 public:
  Gemma4Experts(const Gemma4Config& c, const Weights& w)
      : router_norm_{.weight = w.vector("router.scale", c.width), .eps = c.norm_eps},
        router_(w.matrix("router.proj.weight", c.experts->count, c.width)),
        routing_(c.mixture().routing),
        in_norm_(w / "pre_feedforward_layernorm_2", c.width, c.norm_eps),
        experts_(w / "experts", c.mixture()),
        out_norm_(w / "post_feedforward_layernorm_2", c.width, c.norm_eps),
        mlp_out_norm_(w / "post_feedforward_layernorm_1", c.width, c.norm_eps) {
    routing_.temperature = std::sqrt(static_cast<float>(c.width));
    routing_.expert_scales = w.exact("router.per_expert_scale", {c.experts->count});
  }

  Tensor forward(const Tensor& x, const nn::Mlp& mlp, const nn::Norm& mlp_norm) const {
    const fast::Routing routing = fast::route(
        fast::linear(x, {&router_, 1}, {.norm = &router_norm_, .f32_output = true}), routing_);
    // After the routing, during which its weights can be fetched.
    const Tensor dense = mlp.forward(x, {&mlp_norm});
    const Tensor mixed = experts_.forward(x, routing, {&in_norm_});
    return out_norm_.forward(mixed, mlp_out_norm_.forward(dense));
  }

 private:
  fast::Norm router_norm_;
  Tensor router_;
  fast::RouteOptions routing_;
  nn::RMSNorm in_norm_;
  nn::Experts experts_;
  nn::RMSNorm out_norm_, mlp_out_norm_;
};

/// Adds a layer's own embedding of each token, as far as a gate lets it.
struct LayerInput {
  LayerInput(const Gemma4Config& c, const Weights& w)
      : activation(c.activation),
        gate(w / "per_layer_input_gate", c.width, c.layer_input_width, false),
        out(w / "per_layer_projection", c.layer_input_width, c.width, false),
        norm(w / "post_per_layer_input_norm", c.width, c.norm_eps) {}

  Tensor forward(const Tensor& x, const Tensor& input) const {
    return norm.forward(out.forward(gate.forward(x, {.activation = activation}) * input), x);
  }

  Activation activation;
  nn::Linear gate, out;
  nn::RMSNorm norm;
};

struct Gemma4Layer {
  Gemma4Layer(const Gemma4Config& c, const Weights& w, std::int64_t index,
              const Gemma4Attention* source)
      : attention_norm(w / "input_layernorm", c.width, c.norm_eps),
        attention_out_norm(w / "post_attention_layernorm", c.width, c.norm_eps),
        mlp_norm(w / "pre_feedforward_layernorm", c.width, c.norm_eps),
        mlp_out_norm(w / "post_feedforward_layernorm", c.width, c.norm_eps),
        attention(c, w / "self_attn", index, source),
        mlp(w / "mlp", {c.width, source != nullptr ? c.shared_mlp_width : c.mlp_width, c.activation,
                        true, false}),
        scale(w.buffer("layer_scalar", {1}).to(w.dtype())) {
    if (c.experts) experts.emplace(c, w);
    if (c.layer_input_width > 0) layer_input.emplace(c, w);
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation,
                 const SharedKeys& shared, const Tensor& own_input) const {
    Tensor h = attention_out_norm.forward(
        attention.forward(x, attention_norm, batch, rotation, shared), x);
    h = mlp_out_norm.forward(
        experts ? experts->forward(h, mlp, mlp_norm) : mlp.forward(h, {&mlp_norm}), h);
    return (layer_input ? layer_input->forward(h, own_input) : h) * scale;
  }

  nn::RMSNorm attention_norm, attention_out_norm, mlp_norm, mlp_out_norm;
  Gemma4Attention attention;
  nn::Mlp mlp;
  Tensor scale;
  std::optional<Gemma4Experts> experts;
  std::optional<LayerInput> layer_input;
};

/// Makes [tokens, layers, their width] of the ids and their embeddings.
struct LayerEmbeddings {
  LayerEmbeddings(const Gemma4Config& c, const Weights& w)
      : table(w / "embed_tokens_per_layer", w.share(c.vocabulary),
              c.layers() * c.layer_input_width),
        projection(w / "per_layer_model_projection", c.width, c.layers() * c.layer_input_width,
                   false),
        norm(w / "per_layer_projection_norm", c.layer_input_width, c.norm_eps) {}

  Tensor forward(const Tensor& ids, const Tensor& x) const {
    const auto root = [](std::int64_t size) { return std::sqrt(static_cast<double>(size)); };
    const Shape shape{x.size(0), -1, norm.weight.size(0)};
    return norm.forward((projection.forward(x) / root(x.size(1))).view(shape),
                        (table.forward(ids) * root(shape[2])).view(shape)) /
           root(2);
  }

  nn::Embedding table;
  nn::Linear projection;
  nn::RMSNorm norm;
};

class Gemma4 final : public Decoder {
 public:
  Gemma4(const Gemma4Config& c, const Weights& w)
      : Decoder(c, w),
        config_(c),
        rope_(w, c.rope, c.global_head_dim),
        window_rope_(w, c.window_rope, c.head_dim) {
    if (c.layer_input_width > 0) layer_embeddings_.emplace(c, w / "model");
    layers_.reserve(c.layers());
    for (std::int64_t i = 0; i < c.layers(); ++i) {
      layers_.emplace_back(c, w / "model.layers" / i, i,
                           i < c.first_shared ? nullptr : &layers_[c.source_of(i)].attention);
    }
  }

  Tensor forward(const Batch& batch) const override {
    const SharedKeys shared = std::make_shared<SharedKeys::element_type>();
    Tensor x = embed(batch);
    const Tensor inputs = layer_embeddings_ ? layer_embeddings_->forward(batch.ids, x) : Tensor();
    const std::int64_t first = config_.first_shared;
    x = run_layers(0, first, x, inputs, batch, shared);
    // The later layers store nothing, so they are needed only for the rows that are read.
    const bool skips = first < config_.layers() && batch.reads_last_rows &&
                       batch.kind == Batch::Kind::prefill && !batch.adapters.defined();
    if (!skips) return run_layers(first, config_.layers(), x, inputs, batch, shared);

    const std::int64_t count = batch.query_offsets.size(0) - 1;
    const Tensor rows = batch.query_offsets.narrow(0, 1, count) - 1;
    const auto last = [&](const Tensor& all) {
      return all.defined() ? index_select(all, 0, rows) : all;
    };
    const Batch ends{.kind = batch.kind,
                     .positions = last(batch.positions),
                     .query_offsets = arange(count + 1, DType::i32, x.device()),
                     .max_queries = 1,
                     .sequence_lengths = last(batch.sequence_lengths)};
    const Tensor y = run_layers(first, config_.layers(), last(x), last(inputs), ends, shared);
    return scatter(x, 0, rows.unsqueeze(1).expand(y.shape()), y);
  }

 private:
  Tensor run_layers(std::int64_t begin, std::int64_t end, Tensor x, const Tensor& inputs,
                    const Batch& batch, const SharedKeys& shared) const {
    const fast::Rotation rotation = rope_.forward(batch);
    const fast::Rotation in_window = window_rope_.forward(batch);
    for (std::int64_t i = begin; i < end; ++i) {
      const Gemma4Layer& layer = layers_[i];
      const fast::Rotation& own_rotation = config_.slides(i) ? in_window : rotation;
      const Tensor own_input = inputs.defined() ? inputs.select(1, i) : inputs;
      // A checkpoint that held the keys, and lay in their history, would never be freed.
      x = layer.attention.is_shared() ? layer.forward(x, batch, own_rotation, shared, own_input)
                                      : run(layer, x, batch, own_rotation,
                                            i < config_.first_shared ? nullptr : shared, own_input);
    }
    return x;
  }

  Gemma4Config config_;
  nn::RotaryEmbedding rope_, window_rope_;
  std::optional<LayerEmbeddings> layer_embeddings_;
  std::vector<Gemma4Layer> layers_;
};

/// transformers now writes these two keys for each layer that has them.
void read_global_heads(const Config& json, Gemma4Config& c) {
  const Config each = json.object("per_layer_config");
  const Config own = each.empty() ? json : each.object(each.keys().front());
  const bool has_list = json.has("per_layer_config");
  c.global_head_dim = own.integer(has_list ? "head_dim" : "global_head_dim", limits::kHeadDim,
                                  has_list ? c.head_dim : 512);
  c.global_kv_heads =
      !has_list && !c.keys_are_values
          ? c.kv_heads
          : own.integer(has_list ? "num_key_value_heads" : "num_global_key_value_heads",
                        limits::kHeads, c.kv_heads);
}

void read_gemma4_ropes(const Config& json, Gemma4Config& c) {
  const Config usual = Config::parse(R"({"rope_parameters": {"full_attention": {
      "rope_type": "proportional", "partial_rotary_factor": 0.25}}})");
  const Config& ropes = json.has("rope_parameters") ? json : usual;
  c.rope = Rope::read(ropes, c.global_head_dim, {1e6, c.context, "full_attention", false});
  c.window_rope = Rope::read(ropes, c.head_dim, {1e4, c.context, "sliding_attention", false});
}

void read_shared_layers(const Config& json, Gemma4Config& c) {
  c.first_shared = c.layers() - json.integer("num_kv_shared_layers", {0, c.layers()}, 0);
  c.shared_mlp_width = c.mlp_width * (json.flag("use_double_wide_mlp", false) ? 2 : 1);
  c.settle_shared_layers(json, "num_kv_shared_layers");
}

SharedBlueprint read_gemma4(const Config& whole, std::string_view model_type) {
  auto config = std::make_shared<Gemma4Config>();
  Gemma4Config& c = *config;
  const bool is_unified = model_type.starts_with("gemma4_unified");
  c.model_type = model_type;
  c.kv_heads = 4;
  c.head_dim = 256;
  c.context = is_unified ? 262144 : 131072;
  c.scaled_embeddings = c.tied_embeddings = c.wide_activations = true;
  const Config json = c.read_sizes(whole);
  if (json.text("use_bidirectional_attention", "") == "all")
    json.unsupported("use_bidirectional_attention", "all", "causal attention");
  c.activation = json.activation("hidden_activation", Activation::gelu_tanh);
  c.logit_cap =
      static_cast<float>(json.number("final_logit_softcapping", {0, limits::kFactor.max}, 0));
  c.read_attention_bias(json);
  c.read_windows(json, is_unified ? 1024 : 512,
                 [](std::int64_t layer) { return (layer + 1) % 6 != 0; });
  c.windows.back() = 0;
  c.keys_are_values = json.flag("attention_k_eq_v", false);
  read_global_heads(json, c);
  read_gemma4_ropes(json, c);
  read_shared_layers(json, c);
  c.layer_input_width =
      json.integer("hidden_size_per_layer_input", {0, limits::kWidth.max}, is_unified ? 0 : 256);
  if (c.layer_input_width > 0 &&
      json.integer("vocab_size_per_layer_input", Config::kAnySize, c.vocabulary) != c.vocabulary) {
    json.refuse("vocab_size_per_layer_input", "differs from vocab_size, which is not supported");
  }
  if (json.flag("enable_moe_block", false)) {
    c.experts.emplace();
    c.read_expert_counts(json);
  }
  return config;
}

}  // namespace

std::unique_ptr<Model> Gemma4Config::build(const Weights& weights) const {
  return build_decoder<Gemma4>(*this, weights);
}

void Gemma4Config::settle_shared_layers(const Config& json, std::string_view key) {
  for (std::int64_t layer = first_shared; layer < layers(); ++layer) {
    if (source_of(layer) < 0) {
      json.refuse(key, fmt::format("leaves layer {} without keys of its kind; correct it", layer));
    }
    for (const char* name : {"k_", "v_"})
      stored.unused.push_back(fmt::format("layers.{}.self_attn.{}", layer, name));
  }
}

Family gemma4_family() {
  return {{{"gemma4", "Gemma4ForConditionalGeneration"},
           {"gemma4_text", "Gemma4ForCausalLM"},
           {"gemma4_unified", "Gemma4UnifiedForConditionalGeneration"},
           {"gemma4_unified_text", "Gemma4UnifiedForCausalLM"}},
          read_gemma4,
          {"gemma4"},
          read_gemma4_gguf};
}

}  // namespace wick
