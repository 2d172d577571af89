#include <gtest/gtest.h>

#include "backends/cuda/cuda.h"
#include "core/fail.h"
#include "engine/footprint.h"
#include "support/primitive_backend.h"
#include "tasks/checkpoint.h"
#include "toy_model.h"

// In the engine, each family gives what one forward over the whole sequence does. tests/reference
// compares that with transformers.
namespace wick::test {
namespace {

struct SmallFamily {
  std::string model_type, keys;
};

std::vector<SmallFamily> small_families() {
  const std::string experts = R"("num_experts": 4, "num_experts_per_tok": 2, "n_group": 1,
      "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16, )";
  const std::string delta_net = R"("full_attention_interval": 2, "linear_num_key_heads": 1,
      "linear_num_value_heads": 2, "linear_key_head_dim": 16, "linear_value_head_dim": 8, )";
  return {{"qwen3_5_moe_text", experts + delta_net},
          {"qwen4_moe_text", experts + delta_net + R"("hc_count": 2, "hc_lowrank": 8,
               "indexer_n_heads": 16, "indexer_head_dim": 16, "indexer_budget": 64,
               "ple_layer_ids": [1], "ngram_vocab_size_base": 20, "eos_token_id": 3, )"},
          {"gemma4_text", R"("global_head_dim": 32, "sliding_window": 20, "num_kv_shared_layers": 1,
               "hidden_size_per_layer_input": 8,
               "layer_types": ["sliding_attention", "full_attention", "full_attention"], )"},
          {"gpt_oss", experts + R"("sliding_window": 20, )"},
          {"nemotron_h", experts + R"("hybrid_override_pattern": "M*E", "mamba_num_heads": 4,
               "mamba_head_dim": 8, "n_groups": 2, "ssm_state_size": 16,
               "moe_shared_expert_intermediate_size": 16, )"},
          {"lfm2", R"("full_attn_idxs": [1], "block_multiple_of": 8, )"},
          {"glm_moe_dsa", experts + R"("first_k_dense_replace": 2, "q_lora_rank": 16,
               "kv_lora_rank": 16, "qk_nope_head_dim": 8, "qk_rope_head_dim": 8, "v_head_dim": 8,
               "index_n_heads": 16, "index_head_dim": 16, "index_topk": 64,
               "indexer_types": ["full", "shared", "full"], )"}};
}

/// The second parameter is the device: "cpu", "cuda", or one with only the primitive kernels.
class FamilyTest : public ::testing::TestWithParam<std::tuple<SmallFamily, std::string>> {
 protected:
  void SetUp() override {
    const auto& [family, device] = GetParam();
    if (device == "cuda" && !cuda::gpu_present()) GTEST_SKIP() << "no NVIDIA GPU";
    device_ = device == "primitive" ? primitive_device() : Device::open(device);
    build_ =
        ModelConfig(
            read_blueprint(Config::parse(fmt::format(
                R"({{{} "model_type": "{}", "vocab_size": {}, "hidden_size": 32, "intermediate_size": 48,
            "num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}})",
                family.keys, family.model_type, TinyModel::kVocabulary))))
            .build;
    footprint_ = Footprint::of(build_, Weights::random());
    for (std::uint64_t seed = 0; const auto& [path, shape] : footprint_.shapes)
      tensors_[path] = random_tensor(path, shape, ++seed);
  }

  /// Its cache starts out full of NaN, but for the slot of padding.
  std::unique_ptr<Engine> engine(const EngineOptions& options) const {
    auto engine =
        std::make_unique<Engine>(build_, Weights(tensors_, {device_, DType::f32}), options);
    for (const StateCache::Paged& paged : engine->cache().paged()) paged.pages.fill_(NAN);
    for (const Tensor& state : engine->cache().states())
      state.narrow(0, 0, options.slots).fill_(NAN);
    return engine;
  }

  std::vector<Output> check(Engine& engine, const std::vector<Request>& requests) const {
    const NoGrad inference;
    const std::unique_ptr<Model> model = build_(Weights(tensors_));
    std::vector<Output> outputs = run(engine, requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      std::vector<TokenId> whole = requests[i].prompt;
      whole.insert(whole.end(), outputs[i].tokens.begin(), outputs[i].tokens.end());
      expect_logprobs(*model, Batch::pack({&whole, 1}, Device::cpu()), outputs[i]);
    }
    return outputs;
  }

  Footprint footprint_;

 private:
  static Tensor random_tensor(const std::string& path, const Shape& shape, std::uint64_t seed) {
    if (path.ends_with("layer_multipliers")) return arange(shape[0]) * 1000003 + 7919;
    if (path.ends_with("vocab_sizes")) return full(shape, 19, DType::i64);
    if (path.ends_with("heads_offsets")) return arange(shape[0]) * 19;
    const Tensor values = randn(shape, seed);
    if (shape.rank() > 1) return values / std::sqrt(static_cast<double>(values.size(-1)));
    return values * 0.3 + (path.ends_with("A_log") ? -3 : path.ends_with("bias") ? 0 : 1);
  }

  Device device_ = Device::cpu();
  ModelBuilder build_;
  TensorMap tensors_;
};

TEST_P(FamilyTest, AReplyIsRightBatchedAndFromACachedPrefix) {
  EngineOptions options = ways_of_stepping(3).back();
  options.context = 192;
  const auto served = engine(options);
  std::vector requests{sampled(random_tokens(100, 1), 4), sampled({5}, 6),
                       sampled(random_tokens(62, 2), 5)};
  const std::vector<Output> outputs = check(*served, requests);

  std::vector<TokenId> chat = requests[0].prompt;
  chat.insert(chat.end(), outputs[0].tokens.begin(), outputs[0].tokens.end());
  chat.insert(chat.end(), {1, 2, 3});
  EXPECT_GE(check(*served, {sampled(chat, 3)})[0].cached_tokens, 100);
}

TEST_P(FamilyTest, AReplyIsRightWithDrafts) {
  EngineOptions options = ways_of_stepping(2).back();
  options.context = 192;
  options.drafts = 3;
  std::vector requests{repetitive(55, 30), repetitive(3, 20)};
  requests[0].logit_bias[2] = 98;
  const std::vector<Output> outputs = check(*engine(options), requests);
  const std::vector<Event>& events = outputs[0].events;
  EXPECT_GT(std::ranges::count_if(events, &Event::was_drafted), 3);
  EXPECT_TRUE(
      std::ranges::any_of(events, [](const Event& e) { return e.drafted && !e.was_drafted; }));
}

TEST_P(FamilyTest, AReplyIsRightPreempted) {
  // Both have a page to spare as they start, and then outgrow it.
  EngineOptions options{.context = 192, .slots = 2, .reuse = EngineOptions::Reuse::none};
  for (const CacheShape::Group& group : footprint_.cache.groups())
    options.kv_memory += 4 * kPageSize * group.token_bytes;
  const auto served = engine(options);
  check(*served, {sampled(random_tokens(63, 1), 70), sampled(random_tokens(62, 2), 70)});
  EXPECT_GT(served->load().preemptions, 0);
}

INSTANTIATE_TEST_SUITE_P(, FamilyTest,
                         ::testing::Combine(::testing::ValuesIn(small_families()),
                                            ::testing::Values("cpu", "primitive", "cuda")),
                         [](const auto& test) {
                           return std::get<0>(test.param).model_type + "_" +
                                  std::get<1>(test.param);
                         });

}  // namespace
}  // namespace wick::test
