// LoRA adapters beside the weights of a model that knows nothing of them.
#include "nn/adapters.h"

#include <gmock/gmock.h>

#include "engine/footprint.h"
#include "wick/random.h"

namespace wick {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Each token's logits follow from that token alone. Its second Linear takes half a row at a time.
class Bigrams final : public Model {
 public:
  explicit Bigrams(const Weights& w, bool flattens = false)
      : Model({.context = 64}),
        embedding_(w / "embed", 16, 32),
        mix_(w / "mix", 32, 8),
        halves_(w / "halves", 4, 16),
        head_(w / "lm_head", embedding_, true),
        flattens_(flattens) {}

  Tensor forward(const Batch& batch) const override {
    const Tensor x = mix_.forward(embedding_.forward(batch.ids), {.activation = Activation::relu});
    return halves_.forward(flattens_ ? x.view({-1, 4}) : x.view({-1, 2, 4})).view({-1, 32});
  }
  Tensor logits(const Tensor& hidden) const override { return head_.forward(hidden); }

 private:
  nn::Embedding embedding_;
  nn::Linear mix_, halves_;
  nn::LmHead head_;
  bool flattens_;
};

class Adapters : public testing::Test {
 protected:
  static std::unique_ptr<Model> build(const Weights& weights) {
    return std::make_unique<Bigrams>(weights);
  }

  static LoraFactors factors(std::int64_t in, std::int64_t out, std::int64_t rank) {
    return {randn({rank, in}, 10 + rank) / 4, randn({out, rank}, 20 + rank) / 4, 1.5};
  }

  /// A token's logits, by matrices with the adapter merged in.
  Tensor merged_logits(std::int64_t id, const LoraWeights& adapter) const {
    const auto times = [&](const Tensor& x, const std::string& name, const std::string& stored) {
      Tensor weight = tensors_.at(stored + ".weight");
      if (const auto found = adapter.find(name); found != adapter.end())
        weight = weight + matmul(found->second.b, found->second.a) * found->second.scale;
      return matmul(x, weight.transpose(0, 1));
    };
    const Tensor x = relu(times(tensors_.at("embed.weight").select(0, id), "mix", "mix"));
    return times(times(x.view({2, 4}), "halves", "halves").view({32}), "lm_head", "embed");
  }

  static float distance(const Tensor& a, const Tensor& b) { return amax(abs(a - b)).item<float>(); }

  Batch batch_ = Batch::of(arange(4, DType::i32).unsqueeze(0));
  const TensorMap tensors_ = {{"embed.weight", randn({16, 32}, 1)},
                              {"mix.weight", randn({8, 32}, 2) / 4},
                              {"halves.weight", randn({16, 4}, 3) / 4}};
  const Weights weights_{tensors_};
  const std::vector<LoraWeights> adapters_ = {
      {{"mix", factors(32, 8, 2)}, {"halves", factors(4, 16, 3)}},
      {{"mix", factors(32, 8, 5)}, {"lm_head", factors(32, 16, 1)}}};
};

TEST_F(Adapters, EachTokenTakesItsOwn) {
  const LoadedModel model(build, with_adapters(weights_, adapters_));
  const std::vector<std::int32_t> chosen = {1, -1, 0, 1};
  batch_.adapters = Tensor::from(chosen, {4});
  const Tensor logits = model.logits(model.forward(batch_), batch_.adapters);
  for (int i = 0; i < 4; ++i) {
    const LoraWeights adapter = chosen[i] < 0 ? LoraWeights() : adapters_[chosen[i]];
    EXPECT_LT(distance(logits.select(0, i), merged_logits(i, adapter)), 1e-4) << i;
  }
  batch_.adapters = {};
  EXPECT_LT(distance(model.logits(model.forward(batch_)).select(0, 0), merged_logits(0, {})), 1e-4);
}

TEST_F(Adapters, OneMayBeAlwaysOn) {
  const Weights adapted = with_adapter(weights_, adapters_[1]);
  const LoadedModel model(build, adapted);
  EXPECT_EQ(model.ledger().adapters, 0);
  const Tensor logits = model.logits(model.forward(batch_));
  EXPECT_LT(distance(logits.select(0, 3), merged_logits(3, adapters_[1])), 1e-4);
  EXPECT_THAT([&] { with_adapters(adapted, adapters_); },
              ThrowsMessage<Error>(HasSubstr("cannot be combined")));
}

TEST_F(Adapters, CountInTheMemoryPlan) {
  const Footprint adapted = Footprint::of(build, with_adapters(weights_, adapters_));
  EXPECT_EQ(adapted.adapters, 2);
  const std::int64_t factors = (2 + 5) * (32 + 8) + 3 * (4 + 16) + 1 * (32 + 16);
  const std::int64_t offsets = 3 * 3;
  EXPECT_EQ(adapted.weight_bytes - Footprint::of(build, weights_).weight_bytes,
            4 * (factors + offsets));
}

TEST_F(Adapters, AnInputWithOtherRowsThanTokensIsNamed) {
  const auto flattening = [](const Weights& w) { return std::make_unique<Bigrams>(w, true); };
  EXPECT_THAT([&] { Footprint::of(flattening, with_adapters(weights_, adapters_)); },
              ThrowsMessage<Error>(HasSubstr("\"halves\" cannot take a request's adapter")));
}

}  // namespace
}  // namespace wick
