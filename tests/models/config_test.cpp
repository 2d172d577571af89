#include <fmt/core.h>

#include "engine/footprint.h"
#include "engine/generation_config.h"
#include "support/files.h"
#include "support/llama.h"

namespace wick {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

Config parse(const std::string& text) {
  const test::TempDir folder;
  return Config::open(folder.write("config.json", text));
}

/// A small Llama's config with more entries. Of a repeated key, the last counts.
LlamaConfig read(std::string_view more) {
  return test::read_llama(parse(fmt::format(
      R"({{"model_type": "llama", "vocab_size": 100, "hidden_size": 640, "intermediate_size": 32,
           "num_hidden_layers": 2, "num_attention_heads": 16, {}}})",
      more)));
}

TEST(LlamaConfig, LeftOutKeysGetTransformersDefaults) {
  const LlamaConfig llama = read(R"("head_dim": null, "rope_scaling": null)");
  EXPECT_EQ(llama.kv_heads, 16);
  EXPECT_EQ(llama.head_dim, 40);
  EXPECT_EQ(llama.context, 2048);
  EXPECT_EQ(llama.rope.theta, 10000);
  EXPECT_EQ(llama.norm_eps, 1e-6F);
  EXPECT_FALSE(llama.tied_embeddings);

  const LlamaConfig mistral = read(R"("model_type": "mistral")");
  EXPECT_EQ(mistral.kv_heads, 8);
  EXPECT_THAT(mistral.windows, ElementsAre(4096, 4096));
}

TEST(LlamaConfig, StatedHeadDimWins) { EXPECT_EQ(read(R"("head_dim": 128.0)").head_dim, 128); }

TEST(LlamaConfig, ArchitectureStandsInForModelType) {
  EXPECT_EQ(read(R"("model_type": null, "architectures": ["MistralForCausalLM"])").kv_heads, 8);
}

TEST(LlamaConfig, Windows) {
  EXPECT_THAT(read(R"("model_type": "mistral", "sliding_window": null)").windows, Each(0));
  EXPECT_THAT(read(R"("model_type": "mistral", "sliding_window": 2047)").windows, Each(2047));
  EXPECT_THAT(read(R"("model_type": "mistral", "sliding_window": 9,
                      "layer_types": ["full_attention", "sliding_attention"])")
                  .windows,
              ElementsAre(0, 9));
}

TEST(LlamaConfig, RopeInOldAndNewSpellings) {
  EXPECT_EQ(read(R"("rope_theta": 500)").rope.theta, 500);
  EXPECT_EQ(read(R"("rope_theta": 500, "rope_parameters": {"rope_theta": 7})").rope.theta, 7);
  for (
      const char* spelling :
      {R"("rope_theta": 7, "rope_scaling": {"type": "linear", "factor": 4})",
       R"("rope_theta": 7, "rope_scaling": {"rope_type": "linear", "type": "x", "factor": 4})",
       R"("rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 7})",
       R"("rope_parameters": {"rope_theta": 7}, "rope_scaling": {"type": "linear", "factor": 4})"}) {
    const Rope rope = read(spelling).rope;
    EXPECT_EQ(rope.theta, 7) << spelling;
    EXPECT_EQ(std::get<Rope::Linear>(rope.scaling).factor, 4) << spelling;
  }
}

TEST(LlamaConfig, DTypeInOldAndNewSpellings) {
  EXPECT_EQ(read_stored_dtype(parse(R"({"torch_dtype": "float16"})")), DType::f16);
  EXPECT_EQ(read_stored_dtype(parse(R"({"dtype": "bfloat16"})")), DType::bf16);
}

TEST(LlamaConfig, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("model_type": "mamba")", R"(model_type is "mamba", which is not supported)"},
      {R"("model_type": null)", "model_type is missing"},
      {R"("architectures": ["LlamaForSequenceClassification"])", "ForSequenceClassification"},
      {R"("hidden_act": "xielu")", R"(hidden_act is "xielu")"},
      {R"("rope_scaling": {"type": "mrope", "factor": 2})", R"(rope_scaling.type is "mrope")"},
      {R"("rope_scaling": {"type": "su"})", "short_factor has 0 entries for 20 pairs"},
      {R"("model_type": "gemma3_text", "use_bidirectional_attention": true)", "bidirectional"},
      {R"("model_type": "gpt2", "scale_attn_by_inverse_layer_idx": true)", "inverse_layer_idx"},
      {R"("rope_parameters": {"full_attention": {}})", "rope_parameters.full_attention"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("model_type": "mistral", "layer_types": ["conv", "conv"])", R"("conv")"},
  };
  for (const auto& entry : cases) EXPECT_ERROR(read(entry.first), entry.second);
}

TEST(LlamaConfig, ChecksEveryValue) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("vocab_size": null)", "vocab_size must be an integer from 1 to 4194304, but is missing"},
      {R"("hidden_size": -1)", "hidden_size must be an integer from 1"},
      {R"("hidden_size": "640")", R"(but is "640")"},
      {R"("hidden_size": 640.5)", "but is 640.5"},
      {R"("hidden_size": 8)", "head_dim must be even"},
      {R"("head_dim": 33)", "head_dim must be even"},
      {R"("intermediate_size": 18446744073709551615)", "intermediate_size"},
      {R"("num_hidden_layers": 1e300)", "num_hidden_layers"},
      {R"("num_attention_heads": 0)", "num_attention_heads"},
      {R"("num_key_value_heads": 3)", "does not divide the 16"},
      {R"("max_position_embeddings": 0)", "max_position_embeddings"},
      {R"("rms_norm_eps": -1)", "rms_norm_eps must be a number from 0 to 1"},
      {R"("rope_theta": 0)", "rope_theta"},
      {R"("rope_scaling": [])", "rope_scaling must be an object, but is an array"},
      {R"("rope_scaling": {"type": "linear", "factor": 0})", "rope_scaling.factor"},
      {R"("rope_scaling": {"type": "llama3", "factor": 8})", "rope_scaling.low_freq_factor"},
      {R"("tie_word_embeddings": "yes")", "must be true or false"},
      {R"("architectures": [null])", "architectures[0] must be a string"},
      {R"("model_type": "mistral", "sliding_window": 0)", "sliding_window"},
      {R"("model_type": "mistral", "layer_types": ["full_attention"])", "1 entries for 2 layers"},
      {R"("model_type": "mixtral", "num_local_experts": 1025)", "num_local_experts"},
      {R"("model_type": "mixtral", "num_experts_per_tok": 9)", "an integer from 1 to 8"},
      {R"("model_type": "qwen3_moe", "decoder_sparse_step": 0)", "decoder_sparse_step"},
      {R"("model_type": "gemma3_text", "sliding_window_pattern": 0)", "sliding_window_pattern"},
      {R"("model_type": "phi3", "partial_rotary_factor": 0.125)", "do not pair up"},
  };
  for (const auto& entry : cases) EXPECT_ERROR(read(entry.first), entry.second);
  EXPECT_ERROR(parse("[1]"), "config.json: expected a JSON object");
}

TEST(LlamaConfig, ReadsPublishedLlama3) {
  REQUIRE_TEST_DATA();
  const LlamaConfig config =
      test::read_llama(Config::open(test::test_data() / "configs/Meta-Llama-3.1-8B.json"));
  EXPECT_EQ(config.kv_heads, 8);
  EXPECT_EQ(config.context, 131072);
  EXPECT_EQ(config.windows.size(), 32U);

  // From transformers: one that is kept, two that are blended, and one that is slowed.
  const auto frequencies =
      config.rope.rotation(config.head_dim, Device::cpu()).inverse_frequencies.to_vector<float>();
  ASSERT_EQ(frequencies.size(), 64U);
  EXPECT_FLOAT_EQ(frequencies[1], 0.814617217F);
  EXPECT_FLOAT_EQ(frequencies[30], 0.00137189368F);
  EXPECT_FLOAT_EQ(frequencies[33], 0.00031269365F);
  EXPECT_FLOAT_EQ(frequencies[63], 3.06892588e-07F);
}

TEST(LlamaConfig, PublishedModelsHaveTheirPublishedSizes) {
  REQUIRE_TEST_DATA();
  const std::pair<const char*, std::int64_t> cases[] = {{"Mixtral-8x7B-v0.1", 46'702'792'704},
                                                        {"Qwen2.5-7B-Instruct", 7'615'616'512},
                                                        {"Qwen3-0.6B", 596'049'920},
                                                        {"Qwen3-30B-A3B", 30'532'122'624},
                                                        {"phi-4", 14'659'507'200}};
  for (const auto& [name, parameters] : cases) {
    const auto json = Config::open(test::test_data() / fmt::format("configs/{}.json", name));
    const Weights weights = random_weights(DType::f32, name, {});
    EXPECT_EQ(Footprint::of(test::builder(test::read_llama(json)), weights).weight_bytes,
              4 * parameters);
  }
}

TEST(LlamaConfig, Gemma3WithImagesLeavesOutItsDefaults) {
  const LlamaConfig config = test::read_llama(parse(R"({
    "model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"],
    "text_config": {"hidden_size": 2560, "num_hidden_layers": 7, "sliding_window": 9,
                    "rope_scaling": {"rope_type": "linear", "factor": 8}}})"));
  EXPECT_EQ(std::tie(config.vocabulary, config.heads, config.head_dim), std::tuple(262208, 8, 256));
  EXPECT_THAT(config.windows, ElementsAre(9, 9, 9, 9, 9, 0, 9));
  EXPECT_EQ(std::get<Rope::Linear>(config.rope.scaling).factor, 8);
  EXPECT_TRUE(std::holds_alternative<Rope::Unscaled>(config.window_rope.value().scaling));
}

TEST(LlamaConfig, RefusesPublishedModelsOfOtherFamilies) {
  REQUIRE_TEST_DATA();
  const auto json = Config::open(test::test_data() / "configs/Qwen2.5-VL-7B.json");
  EXPECT_ERROR(test::read_llama(json), "\"qwen2_5_vl\", which is not supported");
}

TEST(LlamaConfig, NamesTheCommandsForASpeechModel) {
  EXPECT_ERROR(test::read_llama(parse(R"({"model_type": "whisper"})")),
               "\"whisper\", which hears speech; use transcribe or serve");
}

TEST(GenerationConfig, EndTokensComeFromBothFiles) {
  const Config model = parse(R"({"eos_token_id": 7})");
  EXPECT_THAT(GenerationConfig::read(model, {}).end_tokens, ElementsAre(7));
  EXPECT_THAT(GenerationConfig::read(model, parse(R"({"eos_token_id": [9, 3, -1]})")).end_tokens,
              ElementsAre(3, 7, 9));
  EXPECT_ERROR(GenerationConfig::read(parse(R"({"eos_token_id": "</s>"})"), {}), "eos_token_id");
}

TEST(GenerationConfig, IsGreedyWithoutDoSample) {
  const auto sampling = [](const std::string& text) {
    return GenerationConfig::read(parse("{}"), parse(text)).sampling;
  };
  EXPECT_EQ(sampling(R"({"temperature": 0.5})").temperature, 0);
  EXPECT_EQ(sampling(R"({"do_sample": true})").temperature, 1);
  const Sampling full = sampling(R"({"do_sample": true, "temperature": 0.5, "top_k": 20,
                                     "top_p": 0.75, "min_p": 0.25, "repetition_penalty": 1.5})");
  EXPECT_EQ(std::tie(full.temperature, full.top_k, full.top_p, full.min_p, full.repeat_penalty),
            std::tuple(0.5F, 20, 0.75F, 0.25F, 1.5F));
  EXPECT_ERROR(sampling(R"({"top_p": 2})"), "top_p must be a number from 0 to 1");
}

TEST(GenerationConfig, StatesATemperatureOnlyWithASettingOfItsOwn) {
  const auto stated = [](const std::string& text) {
    return GenerationConfig::read(parse("{}"), parse(text)).stated_temperature;
  };
  EXPECT_EQ(stated(R"({"do_sample": true, "repetition_penalty": 1.5})"), std::nullopt);
  EXPECT_EQ(stated(R"({"do_sample": false, "temperature": 0.5})"), 0.0F);
  EXPECT_EQ(stated(R"({"temperature": 0.5})"), 0.5F);
  EXPECT_EQ(stated(R"({"top_k": 20})"), 1.0F);
}

TEST(GenerationConfig, NeutralKeysMakeNoRules) {
  const GenerationConfig config = GenerationConfig::read(
      parse(R"({"bad_words_ids": null, "suppress_tokens": [], "no_repeat_ngram_size": 0,
                "min_length": 0, "num_beams": 1})"),
      {});
  EXPECT_EQ(config.rules, nullptr);
  EXPECT_TRUE(config.unused.empty());
}

TEST(GenerationConfig, OldModelsKeepItInTheirConfig) {
  const Config model = parse(R"({"do_sample": true, "temperature": 0.5})");
  EXPECT_EQ(GenerationConfig::read(model, {}).sampling.temperature, 0.5F);
}

}  // namespace
}  // namespace wick
