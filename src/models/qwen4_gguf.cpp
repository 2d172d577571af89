#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "models/qwen4.h"
#include "wick/error.h"

// Its files are only read: their keys hold the constants of the n-grams' hashes, which a config
// does not know before its weights.
namespace wick {
namespace {

constexpr auto kQwen4Names = std::to_array<gguf::Spelling>({
    {"output_hc_norm", "model.hyper_connection_mixer.hc_norm"},
    {"output_hc_down", "model.hyper_connection_mixer.input_mix_weight_down"},
    {"output_hc_up", "model.hyper_connection_mixer.input_mix_weight_up"},
    {"blk.#.hc_attn_norm", "model.layers.#.attn_hyper_connection.hc_norm"},
    {"blk.#.hc_attn_down", "model.layers.#.attn_hyper_connection.input_mix_weight_down"},
    {"blk.#.hc_attn_up", "model.layers.#.attn_hyper_connection.input_mix_weight_up"},
    {"blk.#.hc_attn_inject", "model.layers.#.attn_hyper_connection.block_inject_weight"},
    {"blk.#.hc_attn_down_inject", "model.layers.#.attn_hyper_connection.down_inject"},
    {"blk.#.hc_ffn_norm", "model.layers.#.mlp_hyper_connection.hc_norm"},
    {"blk.#.hc_ffn_down", "model.layers.#.mlp_hyper_connection.input_mix_weight_down"},
    {"blk.#.hc_ffn_up", "model.layers.#.mlp_hyper_connection.input_mix_weight_up"},
    {"blk.#.hc_ffn_inject", "model.layers.#.mlp_hyper_connection.block_inject_weight"},
    {"blk.#.hc_ffn_down_inject", "model.layers.#.mlp_hyper_connection.down_inject"},

    {"blk.#.indexer.q_proj", "model.layers.#.self_attn.indexer.q_proj"},
    {"blk.#.indexer.k_proj", "model.layers.#.self_attn.indexer.k_proj"},
    {"blk.#.indexer.q_norm", "model.layers.#.self_attn.indexer.q_layernorm"},
    {"blk.#.indexer.k_norm", "model.layers.#.self_attn.indexer.k_layernorm"},

    {"blk.#.ple_key", "model.layers.#.ple.key_proj"},
    {"blk.#.ple_value", "model.layers.#.ple.value_proj"},
    {"blk.#.ple_norm_key", "model.layers.#.ple.key_norm"},
    {"blk.#.ple_norm_query", "model.layers.#.ple.query_norm"},
    {"blk.#.ple_norm_conv", "model.layers.#.ple.conv_norm"},
    {"blk.#.ple_conv1d", "model.layers.#.ple.conv1d"},
});

constexpr std::string_view kNoQwen4Gguf =
    "Qwen4 cannot be written as GGUF; run it from its safetensors, with --quant";

void read_group_indexer(const Config& keys, Qwen4Config& c) {
  using namespace limits;
  constexpr std::string_view kGroups = "attention.compress_ratios";
  // The layers without attention have a 0.
  std::vector<std::int64_t> groups = keys.integers(kGroups, {0, kPageSize});
  std::erase(groups, 0);
  c.index_heads = keys.integer("attention.indexer.head_count", kHeads);
  c.index = {.dim = keys.integer("attention.indexer.key_length",
                                 {c.rope.turning.value_or(c.head_dim), kHeadDim.max}),
             .budget = keys.integer("attention.indexer.top_k", {1, kMaxContext})};
  if (groups.empty() || std::ranges::count(groups, groups.front()) != std::ssize(groups) ||
      c.index.budget % groups.front() != 0) {
    keys.refuse(kGroups, "must give one size, which divides the top_k; convert the model again");
  }
  c.index.group = groups.front();
}

void read_ngram_table(const gguf::Contents& file, Qwen4Config& c) {
  using namespace limits;
  constexpr std::string_view kLayer = "ple.layers", kTable = "per_layer_token_embd.";
  const Config& keys = file.keys;
  const std::vector<std::int64_t> layers = keys.integers(kLayer, {0, c.layers() - 1});
  if (layers.empty()) return;
  const auto table = file.tensors.find(fmt::format("{}weight", kTable));
  if (layers.size() > 1 || table == file.tensors.end() || table->second.dim() != 2)
    keys.refuse(kLayer, "must name one layer, whose table the file holds; convert the model again");
  const std::int64_t rows = table->second.size(0);

  Qwen4Config::Ngrams& ngrams = c.ngrams;
  ngrams = {.longest = keys.integer("ple.ngram_size", Qwen4Config::kNgramLengths),
            .heads_each = keys.integer("ple.heads_per_ngram", Qwen4Config::kNgramHeads),
            .taps = keys.integer("ple.conv_kernel", kTaps),
            .end_token = keys.integer("ple.eos_token_id", {0, c.vocabulary - 1}),
            .table_rows = {{layers.front(), rows}}};
  const std::int64_t heads = (ngrams.longest - 1) * ngrams.heads_each;
  ngrams.width = heads * keys.integer("embedding_length_per_layer_input", {1, kWidth.max / heads});

  const std::string owner = fmt::format("model.layers.{}.ple.ple_embedding.", layers.front());
  c.stored.prefixes.emplace_back(kTable, owner + "ngram_embedding.");
  const auto read_buffer = [&](const char* name, std::string_view key, Integers range) {
    const std::vector<std::int64_t> values = keys.integers(key, range);
    c.buffers_in_gguf.emplace(owner + name, Tensor::from(values, {std::ssize(values)}));
    return values;
  };
  constexpr std::string_view kOffsets = "ple.head_offsets";
  read_buffer("layer_multipliers", "ple.layer_multipliers",
              {0, std::numeric_limits<std::int64_t>::max()});
  const auto sizes = read_buffer("ngram_heads_vocab_sizes", "ple.head_vocab_sizes", {1, rows});
  const auto offsets = read_buffer("ngram_heads_offsets", kOffsets, {0, rows});
  if (!std::ranges::equal(offsets, sizes, [&](std::int64_t first, std::int64_t size) {
        return first + size <= rows;
      }))
    keys.refuse(kOffsets, "must place each head within the table; convert the model again");
}

}  // namespace

SharedBlueprint read_qwen4_gguf(const gguf::Contents& file) {
  auto config = std::make_shared<Qwen4Config>();
  Qwen4Config& c = *config;
  c.model_type = "qwen4_exp_text";
  c.read_gguf(file);
  c.delta_net.has_sigmoid_gate = true;
  c.streams = file.keys.integer("hyper_connection.count", Qwen4Config::kStreams);
  c.mixing_rank = file.keys.integer("hyper_connection.low_rank", limits::kWidth);
  c.stored.fusions.push_back(
      {"down_inject",
       {{"input_mix_weight_down", c.mixing_rank}, {"block_inject_weight", c.streams}}});
  read_group_indexer(file.keys, c);
  read_ngram_table(file, c);
  return config;
}

gguf::Architecture Qwen4Config::gguf_architecture() const {
  static const std::vector<gguf::Spelling> spellings = [] {
    std::vector all(kQwen4Names.begin(), kQwen4Names.end());
    std::ranges::copy(QwenHybridConfig().gguf_architecture().spellings, std::back_inserter(all));
    return all;
  }();
  return {"qwen4exp", spellings};
}

StoredTensors Qwen4Config::from_gguf(const TensorMap& tensors) const {
  StoredTensors result = DecoderConfig::from_gguf(tensors);
  result.insert(buffers_in_gguf.begin(), buffers_in_gguf.end());
  for (std::int64_t layer = 0; layer < layers(); ++layer) {
    const auto path = [&](std::string_view name) {
      return fmt::format("model.layers.{}.self_attn.indexer.{}_proj.weight", layer, name);
    };
    gguf::join(result, path("index_qk"), {path("q"), path("k")});
  }
  return result;
}

gguf::Description Qwen4Config::describe_in_gguf(const std::string& source) const {
  throw Error(fmt::format("{}: {}", source, kNoQwen4Gguf));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the other overrides change them.
StoredTensors Qwen4Config::to_gguf(StoredTensors /*tensors*/) const {
  throw Error(std::string(kNoQwen4Gguf));
}

}  // namespace wick
