#include "models/qwen4.h"

#include <fmt/core.h>

#include <cmath>

namespace wick {
namespace {

/// Makes a block's input of [tokens, streams × width], and adds its output to each stream.
class HyperConnection {
 public:
  HyperConnection(const Qwen4Config& c, const Weights& w, bool injects = true)
      : streams_(c.streams),
        norm_(w / "hc_norm", c.streams * c.width, c.width, c.norm_eps),
        down_(w / "input_mix_weight_down", c.streams * c.width, c.mixing_rank, false),
        up_(w / "input_mix_weight_up", c.mixing_rank, c.streams * c.width, false) {
    if (injects) inject_.emplace(w / "block_inject_weight", c.streams * c.width, c.streams, false);
  }

  Tensor mixed(const Tensor& x) const { return mix(norm_.forward(x)); }

  Tensor around(const Tensor& x, const auto& block) const {
    const Tensor normalized = norm_.forward(x);
    const Tensor gains = sigmoid(inject_->forward(normalized) / streams_) * 2;
    return x + (block(mix(normalized)).unsqueeze(1) * gains.unsqueeze(2)).flatten(1);
  }

 private:
  Tensor mix(const Tensor& normalized) const {
    const Tensor shares = sigmoid(up_.forward(silu(down_.forward(normalized) / streams_)));
    return mean((shares * normalized).view({normalized.size(0), streams_, -1}), 1);
  }

  std::int64_t streams_;
  nn::GroupRMSNorm norm_;
  nn::Linear down_, up_;
  std::optional<nn::Linear> inject_;
};

/// Scores groups of neighbouring tokens by the mean of their keys.
class GroupIndexer {
 public:
  GroupIndexer(const Qwen4Config& c, const Weights& w)
      : heads_(c.index_heads),
        group_(c.index.group),
        qk_(w / "index_qk_proj", c.width, (c.index_heads + 1) * c.index.dim, false),
        q_norm_(w / "q_layernorm", c.index.dim, c.norm_eps),
        k_norm_(w / "k_layernorm", c.index.dim, c.norm_eps),
        ones_(ones({group_, c.index.dim}, w.dtype(), w.device())),
        index_(w, c.index) {
    if (group_ > 1) recent_keys_ = w.state({group_ - 1, c.index.dim}, w.dtype());
  }

  fast::ChosenKeys forward(const Tensor& x, const Batch& batch,
                           const fast::Rotation& rotation) const {
    const NoGrad choices_have_none;
    const Tensor qk = qk_.forward(x).view({x.size(0), heads_ + 1, -1});
    Tensor k = qk.select(1, heads_);
    if (recent_keys_) k = fast::causal_conv(k, ones_, recent_keys_->sequences(batch)) / group_;
    k = fast::rotate(k_norm_.forward(k).unsqueeze(1), batch.positions - (group_ - 1), rotation);
    const Tensor q =
        fast::rotate(q_norm_.forward(qk.narrow(1, 0, heads_)), batch.positions, rotation);
    return index_.forward(q, k.squeeze(1), batch);
  }

 private:
  std::int64_t heads_, group_;
  nn::Linear qk_;
  nn::RMSNorm q_norm_, k_norm_;
  Tensor ones_;
  nn::KeyIndex index_;
  std::optional<State> recent_keys_;
};

/// Looks up hashes of the last few tokens.
class NgramEmbedding {
 public:
  NgramEmbedding(const Qwen4Config::Ngrams& c, const Weights& w, std::int64_t layer)
      : end_token_(c.end_token),
        delays_(flip(eye(c.longest), {0}).narrow(1, 1, c.longest - 1).contiguous().to(w.device())),
        recent_ids_(w.state({c.longest - 1, c.longest - 1})),
        multipliers_(w.buffer("layer_multipliers", {c.longest}, DType::i64)),
        sizes_(w.buffer("ngram_heads_vocab_sizes", {(c.longest - 1) * c.heads_each}, DType::i64)),
        offsets_(w.buffer("ngram_heads_offsets", sizes_.shape(), DType::i64)),
        table_(w / "ngram_embedding", w.share(c.table_rows.at(layer)), c.width / sizes_.size(0)) {}

  Tensor forward(const Batch& batch) const {
    const std::int64_t earlier = delays_.size(1);
    // Counted from the end token, which is then what a new sequence's zeros stand for.
    const Tensor ids = (batch.ids - end_token_).to(DType::f32).unsqueeze(1);
    const Tensor before = fast::causal_conv(ids.expand({ids.size(0), earlier}), delays_,
                                            recent_ids_.sequences(batch));
    const Tensor reached = where(eq(cumsum(eq(before, 0), 1), 0), before, 0).to(DType::i64);
    const Tensor terms = (reached + end_token_) * multipliers_.narrow(0, 1, earlier);
    Tensors hashes{batch.ids.to(DType::i64) * multipliers_.narrow(0, 0, 1)};
    for (const Tensor& term : unbind(terms, 1)) hashes.push_back(hashes.back() ^ term);
    const Tensor by_length = stack({hashes.begin() + 1, hashes.end()}, 1).unsqueeze(2);
    const Tensor rows = remainder(by_length, sizes_.view({earlier, -1})).flatten(1) + offsets_;
    return table_.forward(rows).flatten(1);
  }

 private:
  std::int64_t end_token_;
  /// A convolution whose channel i gives the input of i + 1 tokens before.
  Tensor delays_;
  State recent_ids_;
  Tensor multipliers_, sizes_, offsets_;
  nn::Embedding table_;
};

/// Gates those rows against each stream, and convolves them.
class NgramLayer {
 public:
  NgramLayer(const Qwen4Config& c, const Weights& w, std::int64_t layer)
      : embedding_(c.ngrams, w / "ple_embedding", layer),
        key_and_value_(w, c.ngrams.width,
                       {{"key_proj", c.streams * c.width, false}, {"value_proj", c.width, false}}),
        key_norm_(w / "key_norm", c.streams * c.width, c.width, c.norm_eps),
        query_norm_(w / "query_norm", c.streams * c.width, c.width, c.norm_eps),
        conv_norm_(w / "conv_norm", c.streams * c.width, c.width, c.norm_eps),
        conv_(w / "conv1d", {.channels = {c.streams * c.width},
                             .taps = c.ngrams.taps,
                             .dilation = c.ngrams.longest,
                             .activation = Activation::silu}) {}

  Tensor forward(const Tensor& x, const Batch& batch) const {
    const Tensors key_and_value =
        key_and_value_.split(key_and_value_.forward(embedding_.forward(batch)));
    const Tensor& value = key_and_value[1];
    const std::int64_t width = value.size(1);
    const Tensor products = key_norm_.forward(key_and_value[0]) * query_norm_.forward(x);
    const Tensor scores =
        sum(products.view({x.size(0), -1, width}), 2, true) / std::sqrt(static_cast<double>(width));
    const Tensor gated =
        (sigmoid(sqrt(maximum(abs(scores), 1e-6)) * sign(scores)) * value.unsqueeze(1)).flatten(1);
    return gated + conv_.forward(conv_norm_.forward(gated), batch);
  }

 private:
  NgramEmbedding embedding_;
  nn::Linear key_and_value_;
  nn::GroupRMSNorm key_norm_, query_norm_, conv_norm_;
  nn::CausalConv conv_;
};

class Qwen4Layer {
 public:
  Qwen4Layer(const Qwen4Config& c, const Weights& w, std::int64_t index)
      : mixer_connection_(c, w / "attn_hyper_connection"),
        mlp_connection_(c, w / "mlp_hyper_connection"),
        mlp_(c, w / "mlp", index) {
    if (c.ngrams.table_rows.contains(index)) ngrams_.emplace(c, w / "ple", index);
    if (c.is_recurrent[index]) {
      delta_net_.emplace(w / "linear_attn", c.delta_net);
    } else {
      attention_.emplace(c, w / "self_attn");
      indexer_.emplace(c, w / "self_attn.indexer");
    }
  }

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const auto mixer = [&](const Tensor& input) {
      if (delta_net_) return delta_net_->forward(input, batch);
      return attention_->forward(input, batch, rotation, {},
                                 indexer_->forward(input, batch, rotation));
    };
    const Tensor h = mixer_connection_.around(ngrams_ ? x + ngrams_->forward(x, batch) : x, mixer);
    return mlp_connection_.around(h, [&](const Tensor& input) { return mlp_.forward(input); });
  }

 private:
  HyperConnection mixer_connection_, mlp_connection_;
  FeedForward mlp_;
  std::optional<NgramLayer> ngrams_;
  std::optional<nn::GatedDeltaNet> delta_net_;
  std::optional<GatedAttention> attention_;
  std::optional<GroupIndexer> indexer_;
};

class Qwen4 final : public Decoder {
 public:
  Qwen4(const Qwen4Config& c, const Weights& w)
      : Decoder(c, w, std::nullopt),
        streams_(c.streams),
        layers_(load_layers<Qwen4Layer>(c, w)),
        rope_(w, c.rope, c.head_dim),
        last_connection_(c, w / "model.hyper_connection_mixer", false) {}

  Tensor forward(const Batch& batch) const override {
    const fast::Rotation rotation = rope_.forward(batch);
    Tensor x = repeat(embed(batch), {1, streams_});
    for (const Qwen4Layer& layer : layers_) x = run(layer, x, batch, rotation);
    return last_connection_.mixed(x);
  }

 private:
  std::int64_t streams_;
  std::vector<Qwen4Layer> layers_;
  nn::RotaryEmbedding rope_;
  HyperConnection last_connection_;
};

std::int64_t prime_after(std::int64_t number) {
  ++number;
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return prime_after(number);
  }
  return number;
}

Qwen4Config::Ngrams read_ngrams(const Config& json, const DecoderConfig& c) {
  constexpr std::size_t kMaxTables = 16;
  Qwen4Config::Ngrams ngrams;
  for (const std::int64_t from_one : json.integers("ple_layer_ids", {1, c.layers()}))
    ngrams.table_rows[from_one - 1] = 0;
  if (ngrams.table_rows.empty()) return ngrams;
  if (ngrams.table_rows.size() > kMaxTables)
    json.refuse("ple_layer_ids", fmt::format("has more than {} entries; correct it", kMaxTables));
  const std::vector<std::int64_t> ends = json.integers("eos_token_id", {0, c.vocabulary - 1});
  if (ends.empty()) json.refuse("eos_token_id", "is missing, and the n-grams need it; add it");
  ngrams.end_token = ends.front();
  ngrams.longest = json.integer("ngram_size", Qwen4Config::kNgramLengths, 3);
  ngrams.heads_each = json.integer("heads_per_ngram", Qwen4Config::kNgramHeads, 8);
  ngrams.width = json.integer("ple_embed_dim", limits::kWidth, c.width);
  ngrams.taps = json.integer("ple_conv_kernel_size", limits::kTaps, 4);
  const std::int64_t all_heads = (ngrams.longest - 1) * ngrams.heads_each;
  if (ngrams.width % all_heads != 0)
    json.refuse("ple_embed_dim",
                fmt::format("must be a multiple of the {} heads; correct it", all_heads));

  // Each head has as many rows as the next prime says.
  std::int64_t prime =
      json.integer("ngram_vocab_size_base", {2, Config::kAnySize.max}, 20000000) - 1;
  const std::int64_t unit = json.integer("make_ngram_vocab_size_divisible_by", limits::kWidth, 128);
  for (auto& [layer, rows] : ngrams.table_rows) {
    for (std::int64_t head = 0; head < all_heads; ++head) rows += prime = prime_after(prime);
    rows = (rows + unit - 1) / unit * unit;
  }
  return ngrams;
}

SharedBlueprint read_qwen4(const Config& whole, std::string_view model_type) {
  auto config = std::make_shared<Qwen4Config>();
  config->model_type = model_type;
  const bool is_dense = model_type == "qwen4" || model_type == "qwen4_text";
  const Config json = config->read(whole, !is_dense, 1);
  config->streams = json.integer("hc_count", Qwen4Config::kStreams, 4);
  config->mixing_rank = json.integer("hc_lowrank", limits::kWidth, 320);
  const std::string gate = json.text("output_gate_type", json.text("hidden_act", "silu"));
  if (gate != "silu" && gate != "sigmoid")
    json.unsupported("output_gate_type", gate, "silu or sigmoid");
  config->delta_net.has_sigmoid_gate = gate == "sigmoid";

  json.integer("indexer_kv_heads", {1, 1}, 1);
  config->index_heads = json.integer("indexer_n_heads", limits::kHeads, is_dense ? 16 : 4);
  const std::int64_t turning = config->rope.turning.value_or(config->head_dim);
  config->index = {
      .dim = json.integer("indexer_head_dim",
                          {std::max<std::int64_t>(turning, 1), limits::kHeadDim.max}, 256),
      .budget = json.integer("indexer_budget", {1, kMaxContext}, 2048),
      .group = json.integer("indexer_compress_ratio", {1, kPageSize}, 4)};
  if (config->index.budget % config->index.group != 0)
    json.refuse("indexer_budget", "must be a multiple of indexer_compress_ratio; correct it");
  if (!is_dense) config->ngrams = read_ngrams(json, *config);
  config->stored.infixes = {{".norm_key.", ".key_norm."},
                            {".norm_query.", ".query_norm."},
                            {".norm_conv.", ".conv_norm."}};
  return config;
}

}  // namespace

std::unique_ptr<Model> Qwen4Config::build(const Weights& weights) const {
  const auto table_of = [](std::int64_t layer) {
    return fmt::format("model.layers.{}.ple.ple_embedding.ngram_embedding", layer);
  };
  const auto is_sharded = [&](const auto& table) {
    return weights.stores(table_of(table.first) + ".shard_0.weight");
  };
  // Adapted weights cannot be saved again.
  if (std::ranges::none_of(ngrams.table_rows, is_sharded))
    return build_decoder<Qwen4>(*this, weights);
  const auto join_shards = [&](StoredTensors& tensors) {
    for (const auto& [layer, rows] : ngrams.table_rows) {
      const std::string table = table_of(layer);
      std::vector<StoredTensor> shards;
      while (auto shard = tensors.extract(fmt::format("{}.shard_{}.weight", table, shards.size())))
        shards.push_back(shard.mapped());
      if (!shards.empty()) tensors.emplace(table + ".weight", StoredTensor::concatenated(shards));
    }
  };
  return build_decoder<Qwen4>(*this, weights.adapted(join_shards));
}

Family qwen4_family() {
  return {{{"qwen4", "Qwen4ForConditionalGeneration"},
           {"qwen4_text", "Qwen4ForCausalLM"},
           {"qwen4_moe", "Qwen4MoeForConditionalGeneration"},
           {"qwen4_moe_text", "Qwen4MoeForCausalLM"},
           {"qwen4_exp", "Qwen4ExpForConditionalGeneration"},
           {"qwen4_exp_text", "Qwen4ExpForCausalLM"}},
          read_qwen4,
          {"qwen4exp"},
          read_qwen4_gguf};
}

}  // namespace wick
