#include "support/tiny_model.h"

#include <cmath>
#include <random>

#include "formats/json.h"

namespace wick::test {
namespace {

constexpr std::string_view kConfig = R"({
  "model_type": "llama", "vocab_size": 128, "hidden_size": 96, "intermediate_size": 160,
  "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64,
  "max_position_embeddings": 512, "tie_word_embeddings": false})";

TensorMap make_tensors(const Json& config) {
  const std::int64_t width = config["hidden_size"];
  const std::int64_t mlp = config["intermediate_size"];
  const std::int64_t dim = config["head_dim"];
  const std::int64_t queries = dim * config["num_attention_heads"].get<std::int64_t>();
  const std::int64_t keys = dim * config["num_key_value_heads"].get<std::int64_t>();

  TensorMap tensors;
  std::minstd_rand random(1);
  const auto add = [&](const std::string& name, const Shape& shape) {
    // Norm weights lie around 1, and matrices keep the size of what they multiply.
    const float mean = shape.rank() == 1 ? 1 : 0;
    const float reach = shape.rank() == 1 ? 0.5F : 2 / std::sqrt(static_cast<float>(shape[1]));
    std::uniform_real_distribution<float> uniform(mean - reach, mean + reach);
    std::vector<float> values(shape.numel());
    for (float& value : values) value = std::round(uniform(random) * 128) / 128;
    tensors[name + ".weight"] = Tensor::from(values, shape);
  };
  add("model.embed_tokens", {config["vocab_size"], width});
  add("model.norm", {width});
  if (!config["tie_word_embeddings"]) add("lm_head", {config["vocab_size"], width});
  for (int i = 0; i < config["num_hidden_layers"]; ++i) {
    const std::string layer = "model.layers." + std::to_string(i);
    add(layer + ".input_layernorm", {width});
    add(layer + ".self_attn.q_proj", {queries, width});
    add(layer + ".self_attn.k_proj", {keys, width});
    add(layer + ".self_attn.v_proj", {keys, width});
    add(layer + ".self_attn.o_proj", {width, queries});
    add(layer + ".post_attention_layernorm", {width});
    add(layer + ".mlp.gate_proj", {mlp, width});
    add(layer + ".mlp.up_proj", {mlp, width});
    add(layer + ".mlp.down_proj", {width, mlp});
  }
  return tensors;
}

/// Two special tokens, 29 Cyrillic letters of two bytes each, and ASCII. The last id is spare.
std::string make_tokenizer() {
  Json tokenizer = Json::parse(R"({
    "model": {"type": "BPE", "merges": [], "vocab": {"\n": 0, "<s>": 1, "<|end|>": 2}},
    "decoder": {"type": "Fuse"}, "added_tokens": []})");
  Json& vocabulary = tokenizer["model"]["vocab"];
  for (const char* special : {"<s>", "<|end|>"}) {
    tokenizer["added_tokens"].push_back({{"id", vocabulary[special]},
                                         {"content", special},
                                         {"special", true},
                                         {"normalized", false},
                                         {"lstrip", false},
                                         {"rstrip", false},
                                         {"single_word", false}});
  }
  for (int id = 3; id < TinyModel::kVocabulary - 1; ++id) {
    vocabulary[id < ' ' ? std::string{'\xD0', static_cast<char>(0x90 + id)}
                        : std::string{static_cast<char>(id)}] = id;
  }
  return tokenizer.dump();
}

}  // namespace

TinyModel::TinyModel(std::string_view changes) : config_(kConfig) {
  change_config(changes);
  save(make_tensors(Json::parse(config_)));
  write("tokenizer.json", make_tokenizer());
  write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": {"content": "<|end|>"}})");
  write("chat_template.jinja",
        "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
        "assistant:");
}

void TinyModel::change_config(std::string_view changes) {
  Json config = Json::parse(config_);
  config.update(Json::parse(changes));
  config_ = config.dump();
  write("config.json", config_);
}

std::vector<std::int32_t> random_tokens(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::int32_t> tokens(count);
  for (auto& token : tokens) token = static_cast<std::int32_t>(random() % TinyModel::kVocabulary);
  return tokens;
}

float logit_tolerance(DType dtype) {
  // Logits reach about 4. The 16-bit figures are four units in the last place there.
  if (dtype == DType::f32) return 1e-4F;
  return dtype == DType::f16 ? 0x1p-6F : 0x1p-3F;
}

}  // namespace wick::test
