#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/footprint.h"
#include "support/devices.h"
#include "support/llama.h"
#include "support/tiny_model.h"
#include "wick/ops.h"

namespace wick {
namespace {

using Ids = std::vector<std::int32_t>;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr std::int64_t kPagesEach = 4;

/// Feeds sequences to a model piece by piece, through a cache of shuffled pages full of NaN.
class CachedRun {
 public:
  CachedRun(const CacheShape& shape, std::vector<Ids> sequences, Device device)
      : device_(device),
        sequences_(std::move(sequences)),
        lengths_(sequences_.size()),
        tables_(shape.groups().size(), Ids(sequences_.size() * kPagesEach)),
        cache_(shape, std::vector<std::int64_t>(tables_.size(), std::ssize(tables_[0])), 1,
               device) {
    std::mt19937 random(1);
    for (Ids& table : tables_) {
      std::iota(table.begin(), table.end(), 0);
      std::shuffle(table.begin(), table.end(), random);
    }
    for (const StateCache::Paged& paged : cache_.paged()) {
      paged.pages.copy_(full({}, NAN));
    }
  }

  /// Runs the next `counts[s]` tokens of each sequence s, and returns their logits.
  Tensor advance(const LoadedModel& decoder, const Ids& counts) {
    Ids ids;
    Ids positions;
    Ids offsets{0};
    std::vector<Ids> rows(tables_.size());
    for (std::size_t s = 0; s < counts.size(); ++s) {
      for (int i = 0; i < counts[s]; ++i) {
        const std::int32_t position = lengths_[s]++;
        ids.push_back(sequences_[s][position]);
        positions.push_back(position);
        for (std::size_t g = 0; g < tables_.size(); ++g) {
          const std::int64_t page = tables_[g][s * kPagesEach + position / kPageSize];
          rows[g].push_back(static_cast<std::int32_t>(page * kPageSize + position % kPageSize));
        }
      }
      offsets.push_back(offsets.back() + counts[s]);
    }
    Batch batch{.kind = Batch::Kind::prefill,
                .ids = upload(ids),
                .positions = upload(positions),
                .query_offsets = upload(offsets),
                .max_queries = std::ranges::max(counts),
                .cache = &cache_};
    for (std::size_t g = 0; g < tables_.size(); ++g) {
      batch.paging.push_back(
          {upload(rows[g]), upload(tables_[g]).view({-1, kPagesEach}), upload(lengths_)});
    }
    return decoder.logits(decoder.forward(batch));
  }

  std::int32_t length(std::size_t sequence) const { return lengths_[sequence]; }

 private:
  Tensor upload(const Ids& values) const {
    return Tensor::from(values, {std::ssize(values)}, device_);
  }

  Device device_;
  std::vector<Ids> sequences_;
  Ids lengths_;
  std::vector<Ids> tables_;
  StateCache cache_;
};

Tensor uncached_logits(const LoadedModel& decoder, const std::vector<Ids>& sequences,
                       Device device) {
  return decoder.logits(decoder.forward(Batch::pack(sequences, device)));
}

void expect_near(const Tensor& actual, const Tensor& expected, DType dtype) {
  ASSERT_EQ(actual.shape(), expected.shape());
  const Tensor error = amax(abs(actual.to(Device::cpu()) - expected).view({-1}), 0);
  EXPECT_LE(error.to_vector<float>()[0], test::logit_tolerance(dtype)) << to_string(dtype);
}

class LlamaTest : public test::DeviceTest {
 protected:
  Tensor solo(std::size_t s) const {
    return uncached_logits(exact_, {sequences_[s]}, Device::cpu());
  }
  Weights weights(DType dtype) const { return Weights(model_.tensors(), {device(), dtype}); }

  const test::TinyModel model_{test::kMixedWindows};
  const LlamaConfig config_ = test::read_llama(Config::open(model_.path("config.json")));
  const LoadedModel exact_{test::builder(config_),
                           Weights(model_.tensors(), {Device::cpu(), DType::f32})};
  const std::vector<Ids> sequences_{test::random_tokens(200, 1), test::random_tokens(67, 2),
                                    test::random_tokens(130, 3)};
};

TEST_P(LlamaTest, PackedSequencesEqualTheirSoloRuns) {
  const Tensor expected = cat({solo(0), solo(1), solo(2)});
  for (const DType dtype : test::kFloatDTypes) {
    expect_near(uncached_logits({test::builder(config_), weights(dtype)}, sequences_, device()),
                expected, dtype);
  }
}

TEST_P(LlamaTest, InterleavedSequencesOnShuffledPagesEqualTheirUncachedSoloRuns) {
  const std::vector<Tensor> expected{solo(0), solo(1), solo(2)};
  for (const DType dtype : test::kFloatDTypes) {
    const LoadedModel decoder(test::builder(config_), weights(dtype));
    CachedRun run(Footprint::of(test::builder(config_), weights(dtype)).cache, sequences_,
                  device());
    for (const Ids& counts : std::vector<Ids>{
             {63, 3, 100}, {1, 1, 1}, {1, 59, 2}, {130, 1, 24}, {1, 1, 1}, {1, 1, 1}, {3, 1, 1}}) {
      std::vector<Tensor> pieces(counts.size());
      for (std::size_t s = 0; s < counts.size(); ++s) {
        pieces[s] = expected[s].narrow(0, run.length(s), counts[s]);
      }
      expect_near(run.advance(decoder, counts), cat(pieces), dtype);
    }
  }
}

TEST_P(LlamaTest, HiddenStatesLeadToTheLogits) {
  const LoadedModel decoder(test::builder(config_), weights(DType::f32));
  const Tensor output = decoder.forward(Batch::pack(sequences_, device())).narrow(0, 200, 67);
  const Tensor head = model_.tensors().at("lm_head.weight").to(device());
  expect_near(linear(decoder.model().last_hidden_state(output), head), solo(1), DType::f32);
}

TEST_P(LlamaTest, EveryFamilyGivesTheSameWithACacheAndWithout) {
  for (const char* family :
       {"qwen2", "qwen3", "gemma2", "gemma3", "gpt2", "mixtral", "qwen3_moe"}) {
    SCOPED_TRACE(family);
    const LlamaConfig config = test::small_config(family);
    const Weights weights = random_weights(DType::f32, family, {device()});
    const LoadedModel decoder(test::builder(config), weights);
    const Tensor expected = uncached_logits(decoder, {sequences_[2]}, device()).to(Device::cpu());
    CachedRun run(Footprint::of(test::builder(config), weights).cache, {sequences_[2]}, device());
    const Tensor prompt = run.advance(decoder, {129});
    expect_near(cat({prompt, run.advance(decoder, {1})}), expected, DType::f32);
  }
}

ON_EVERY_DEVICE(LlamaTest);

TEST(Llama, AStepStreamsOnlyTheExpertsThatItsTokensChoose) {
  const LlamaConfig config = test::small_config("mixtral");
  const auto footprint =
      Footprint::of(test::builder(config), random_weights(DType::f32, "mixtral", {}));
  const std::int64_t expert = 4 * 3 * config.width * config.experts.value().hidden;
  const std::int64_t all = footprint.weight_bytes - 4 * config.vocabulary * config.width;
  // Of 8 experts in each of 2 layers, a token takes 2.
  EXPECT_EQ(footprint.streamed_bytes(1), all - 2 * 6 * expert);
  EXPECT_EQ(footprint.streamed_bytes(1000), all);
}

TEST(Llama, ATiedTableIsFoundUnderEitherName) {
  const test::TinyModel model(R"({"tie_word_embeddings": true})");
  const LlamaConfig config = test::read_llama(Config::open(model.path("config.json")));
  const auto logits = [&](const TensorMap& tensors) {
    return uncached_logits({test::builder(config), Weights(tensors).adapted(*config.layout())},
                           {{5, 6}}, Device::cpu())
        .to_vector<float>();
  };
  TensorMap renamed = model.tensors();
  renamed["lm_head.weight"] = renamed.extract("model.embed_tokens.weight").mapped();
  EXPECT_THAT(logits(renamed), Pointwise(FloatNear(1e-6), logits(model.tensors())));
}

}  // namespace
}  // namespace wick
