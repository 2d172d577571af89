#include "embedding/random_network.h"

#include "core/fail.h"
#include "support/files.h"
#include "support/llama.h"

namespace wick::test {
namespace {

constexpr TokenId kVocabulary = 128;

SharedEncoderConfig small_encoder(const std::string& family) {
  const TempDir folder;
  const std::string config = fmt::format(
      R"({{"model_type": "{}", "vocab_size": {}, "hidden_size": 256, "intermediate_size": 512,
           "num_attention_heads": 4, "num_hidden_layers": 2, "local_attention": 40}})",
      family, kVocabulary);
  return EncoderConfig::read(Config::open(folder.write("config.json", config)));
}

}  // namespace

std::string NetworkCase::name() const {
  return family + (classifies ? "_classifier" : "") + (pooling == Pooling::splade ? "_splade" : "");
}

EmbeddingRecipe NetworkCase::recipe() const {
  EmbeddingRecipe recipe{.modules = {.pooling = pooling}, .settings = {.max_length = kMaxLength}};
  if (family == "qwen3") {
    recipe.config = checked(small_config(family));
  } else {
    recipe.config = small_encoder(family);
  }
  if (classifies) recipe.labels = {"a", "b", "c"};
  return recipe;
}

const std::vector<NetworkCase>& network_cases() {
  static const std::vector<NetworkCase> cases{
      {"bert", Pooling::mean},  {"bert", Pooling::splade},    {"roberta", Pooling::cls, true},
      {"mpnet", Pooling::mean}, {"modernbert", Pooling::cls}, {"qwen3", Pooling::last_token}};
  return cases;
}

std::vector<EmbeddingModel::Input> random_inputs(const std::vector<std::int64_t>& lengths,
                                                 std::mt19937& random) {
  std::vector<EmbeddingModel::Input> inputs;
  for (const std::int64_t length : lengths) {
    EmbeddingModel::Input& input = inputs.emplace_back();
    for (std::int64_t i = 0; i < length; ++i) {
      input.tokens.ids.push_back(
          std::uniform_int_distribution<TokenId>(2, kVocabulary - 1)(random));
      input.tokens.type_ids.push_back(2 * i > length ? 1 : 0);
    }
    input.unpooled = length % 3 == 0 ? length / 3 : 0;
  }
  return inputs;
}

}  // namespace wick::test
