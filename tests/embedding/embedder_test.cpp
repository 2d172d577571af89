#include "wick/embedder.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <future>

#include "support/devices.h"
#include "support/tiny_model.h"
#include "tasks/embed/embedding_model.h"
#include "tasks/embed/outputs.h"
#include "tasks/embed/tokenizing_queue.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick {
namespace {

using test::TinyModel;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

/// Makes a TinyModel a BERT of one layer, with a head for `labels`, if there are any.
void turn_into_bert(TinyModel& model, std::int64_t labels = 0) {
  constexpr std::int64_t kWidth = 256;
  model.change_config(R"({"model_type": "bert", "hidden_size": 256, "intermediate_size": 256,
                          "num_hidden_layers": 1, "architectures": ["BertModel"]})");
  TensorMap tensors;
  const auto add = [&](const std::string& name, const Shape& shape) {
    tensors[name + ".weight"] = randn(shape, tensors.size()) / 16 + (shape.rank() == 1 ? 1 : 0);
    if (name.ends_with("_embeddings")) return;
    tensors[name + ".bias"] = randn({shape[0]}, tensors.size()) / 16;
  };
  add("embeddings.word_embeddings", {TinyModel::kVocabulary, kWidth});
  add("embeddings.position_embeddings", {512, kWidth});
  add("embeddings.token_type_embeddings", {2, kWidth});
  add("embeddings.LayerNorm", {kWidth});
  const std::string layer = "encoder.layer.0.";
  for (const char* name : {"attention.self.query", "attention.self.key", "attention.self.value",
                           "attention.output.dense", "intermediate.dense", "output.dense"}) {
    add(layer + name, {kWidth, kWidth});
  }
  for (const char* name : {"attention.output.LayerNorm", "output.LayerNorm"})
    add(layer + name, {kWidth});
  if (labels > 0) {
    model.change_config(R"({"architectures": ["BertForSequenceClassification"], "num_labels": )" +
                        std::to_string(labels) + "}");
    add("pooler.dense", {kWidth, kWidth});
    add("classifier", {labels, kWidth});
  }
  model.save(tensors);
}

Embedder open_on_cpu(const TinyModel& model) {
  return Embedder(model.name(), {.device = Device::cpu()});
}

using Isolation = test::DeviceTest;

TEST_P(Isolation, AnInputThatIsNotFiniteLeavesTheOthersAsTheyAre) {
  for (const bool is_encoder : {true, false}) {
    TinyModel folder;
    if (is_encoder) turn_into_bert(folder);
    const TensorMap tensors = folder.tensors();
    tensors.at(is_encoder ? "embeddings.word_embeddings.weight" : "model.embed_tokens.weight")
        .select(0, '!')
        .copy_(full({}, INFINITY));
    folder.save(tensors);
    EmbeddingModel model(*ModelSource::open(folder.name()),
                         {.device = device(), .dtype = DType::f16, .pooling = Pooling::mean});

    // The short ones are padded and replayed on a GPU.
    for (const std::size_t length : {5, 230}) {
      const auto batch_around = [&](char middle) {
        std::vector<EmbeddingModel::Input> inputs;
        for (const char letter : {'a', middle, 'b'}) {
          inputs.push_back(model.prepare({std::string(length, letter)}, {}));
        }
        return model.run(inputs);
      };
      const auto sound = batch_around('?');
      const auto broken = batch_around('!');
      EXPECT_TRUE(all_finite(sound[1]));
      EXPECT_FALSE(all_finite(broken[1]));
      EXPECT_EQ(broken[0], sound[0]);
      EXPECT_EQ(broken[2], sound[2]);
      EXPECT_EQ(batch_around('?'), sound);
    }
  }
}

ON_EVERY_DEVICE(Isolation);

TEST(EmbeddingModel, KnowsItsKindFromTheSmallFiles) {
  TinyModel folder;
  const auto describes = [&] {
    return EmbeddingModel::describes(*ModelSource::open(folder.name()));
  };
  EXPECT_FALSE(describes());
  folder.write("modules.json", "[]");
  EXPECT_TRUE(describes());
  std::filesystem::remove(folder.path("modules.json"));
  folder.change_config(R"({"model_type": "mpnet"})");
  EXPECT_TRUE(describes());
}

TEST(EmbeddingModel, RefusesBatchesBeyondItsLimits) {
  TinyModel folder;
  turn_into_bert(folder);
  const auto source = ModelSource::open(folder.name());
  EXPECT_ERROR(EmbeddingModel(*source, {.max_batch_tokens = 0}), "max_batch_tokens");
  EXPECT_ERROR(EmbeddingModel(*source, {.dense_path = "../2_Dense"}), "a subfolder of the model");
  EmbeddingModel model(*source, {.max_batch_tokens = 600});
  const auto run = [&](std::size_t count, std::size_t length, TokenId id, std::int32_t type) {
    const ModelInput tokens{std::vector(length, id), std::vector(length, type)};
    return model.run(std::vector(count, EmbeddingModel::Input{tokens}));
  };
  EXPECT_EQ(run(0, 1, 5, 0).size(), 0);
  EXPECT_EQ(run(600, 1, 5, 1).size(), 600);
  EXPECT_ERROR(run(601, 1, 5, 0), "at most 600 tokens");
  EXPECT_ERROR(run(1, 0, 5, 0), "expected 1 to 512 tokens");
  EXPECT_ERROR(run(1, 513, 5, 0), "expected 1 to 512 tokens");
  EXPECT_ERROR(run(1, 1, -1, 0), "token -1");
  EXPECT_ERROR(run(1, 1, 5, 2), "2 type ids");
}

TEST(Embedder, EachKindOfModelAnswersOnlyItsOwnCalls) {
  TinyModel folder;
  turn_into_bert(folder);
  EXPECT_THAT(open_on_cpu(folder).embed({}), ::testing::IsEmpty());
  EXPECT_ERROR(open_on_cpu(folder).classify({"a"}), "vectors rather than scores");
  EXPECT_ERROR(open_on_cpu(folder).rerank("a", {"b"}), "vectors rather than scores");
  turn_into_bert(folder, 2);
  EXPECT_THAT(open_on_cpu(folder).labels(), ElementsAre("LABEL_0", "LABEL_1"));
  EXPECT_ERROR(open_on_cpu(folder).embed({"a"}), "scores rather than vectors");
  EXPECT_ERROR(open_on_cpu(folder).rerank("a", {"b"}), "has 2 labels");
}

TEST(Embedder, CallsFromSeveralThreadsTakeTurns) {
  TinyModel folder;
  turn_into_bert(folder);
  Embedder model = open_on_cpu(folder);
  const auto embed = [&](std::size_t length) { return model.embed({std::string(length, 'a')}); };
  std::vector<std::future<std::vector<std::vector<float>>>> calls;
  for (std::size_t i = 1; i <= 8; ++i) calls.push_back(std::async(std::launch::async, embed, i));
  for (std::size_t i = 1; i <= 8; ++i) EXPECT_EQ(calls[i - 1].get(), embed(i));
}

TEST(Outputs, ExtremesStayFinite) {
  std::vector<float> values{3e30F, -4e30F};
  normalize_length(values);
  EXPECT_THAT(values, Pointwise(FloatNear(1e-6F), {0.6F, -0.8F}));
  normalize_length(values = {0, 0});
  EXPECT_THAT(values, ElementsAre(0, 0));
  to_probabilities(values = {1000, 1000, -1000});
  EXPECT_THAT(values, ElementsAre(0.5F, 0.5F, 0));
  to_probabilities(values = {-1000});
  EXPECT_THAT(values, ElementsAre(0));
}

EmbeddingModel::Input ten_tokens_of(std::size_t index) {
  return {{std::vector(10, static_cast<TokenId>(index))}};
}

TEST(TokenizingQueue, FillsBatchesInOrder) {
  TokenizingQueue queue({.texts = 1000, .threads = 3, .batch_tokens = 35}, ten_tokens_of);
  for (TokenId next = 0; next < 1000;) {
    const std::vector<EmbeddingModel::Input> batch = queue.take_batch();
    ASSERT_EQ(batch.size(), next == 999 ? 1 : 3);
    for (const EmbeddingModel::Input& input : batch) ASSERT_EQ(input.tokens.ids.front(), next++);
  }
  EXPECT_TRUE(queue.take_batch().empty());
}

TEST(TokenizingQueue, ReportsTheFirstFailureAndStops) {
  std::atomic<std::size_t> calls = 0;
  {
    TokenizingQueue queue({.texts = 1000000, .threads = 3, .batch_tokens = 100},
                          [&](std::size_t index) {
                            ++calls;
                            if (index >= 4) throw Error("text " + std::to_string(index) + ".");
                            return ten_tokens_of(index);
                          });
    EXPECT_ERROR(queue.take_batch(), "text 4.");
  }
  EXPECT_LE(calls, 4 + 4);  // Each thread may have begun one more.
}

}  // namespace
}  // namespace wick
