#include "wick/language_model.h"

#include <filesystem>
#include <iterator>

#include "core/files.h"
#include "support/devices.h"
#include "support/tiny_model.h"
#include "wick/autograd.h"
#include "wick/lora.h"
#include "wick/model.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick::test {
namespace {

float largest_gap(const Tensor& a, const Tensor& b) { return amax(abs(a - b)).item(); }

namespace fs = std::filesystem;

Tensor some_ids() { return Tensor::from(random_tokens(18, 1), {2, 9}); }

LoraModel random_lora(const LanguageModel& base, const LoraOptions& options = {}) {
  manual_seed(0);
  const LoraModel model(base, options);
  const NoGrad unrecorded;
  for (const Tensor& factor : model.parameters()) factor.copy_(randn(factor.shape()) * 0.1);
  return model;
}

using LanguageModels = DeviceTest;

TEST_P(LanguageModels, AnAdapterActsAsAChangeOfTheWeightDoes) {
  const TinyModel folder;
  const LanguageModelOptions options{.device = device(), .dtype = DType::f32};
  const LanguageModel base(folder.name(), options);
  TensorMap merged = folder.tensors();
  LanguageModel::Adapters adapters;
  Tensors changes;
  for (const auto& [name, in, out] : base.projections()) {
    const Tensor change = randn({out, in}, changes.size()) * 0.02;
    merged[name + ".weight"] = merged.at(name + ".weight") + change;
    changes.push_back(change.to(device()).detach().requires_grad_());
    adapters[name] = [w = changes.back()](const Tensor& x) { return linear(x, w); };
  }
  folder.save(merged);

  const Tensor ids = some_ids();
  const Tensor expected = LanguageModel(folder.name(), options).forward(ids);
  const Tensor logits = base.forward(ids, adapters);
  EXPECT_LT(largest_gap(logits, expected), 1e-4);
  EXPECT_GT(largest_gap(base.forward(ids), expected), 0.1);
  EXPECT_FALSE(expected.requires_grad());
  sum(logits).backward();
  for (const Tensor& change : changes) EXPECT_TRUE(any(change.grad()).item<bool>());
}

TEST_P(LanguageModels, CheckpointedLayersKeepTheirAdaptersAndDropout) {
  const TinyModel folder;
  const auto gradients = [&](bool checkpointing) {
    Tensors factors;
    Tensor loss;
    {
      const LoraModel model = random_lora(
          LanguageModel(
              folder.name(),
              {.device = device(), .dtype = DType::f32, .gradient_checkpointing = checkpointing}),
          {.dropout = 0.3});
      factors = model.parameters();
      loss = mean(abs(model.forward(some_ids())));
    }
    loss.backward();
    for (Tensor& factor : factors) factor = factor.grad().flatten();
    return cat(factors);
  };
  const Tensor expected = gradients(false);
  EXPECT_GT(amax(expected).item(), 1e-3);
  EXPECT_LT(largest_gap(gradients(true), expected), 1e-6);
}

TEST_P(LanguageModels, AnAdapterOfQuantizedWeightsIsSavedAndLoaded) {
  const TinyModel folder;
  const TempDir saved;
  const LanguageModel base(folder.name(), {.device = device(), .quantization = "q8_0"});
  const Tensor plain = base.forward(some_ids());
  EXPECT_LT(largest_gap(LoraModel(base).forward(some_ids()), plain), 0.1);
  const LoraModel model = random_lora(base, {.rank = 2, .targets = {"v_proj", "lm_head"}});
  EXPECT_EQ(model.parameters().size(), 6);
  model.save(saved.path());
  const Tensor logits = model.forward(some_ids());
  EXPECT_EQ(largest_gap(LoraModel::load(base, saved.path().string()).forward(some_ids()), logits),
            0);
  EXPECT_GT(largest_gap(logits, plain), 0.2);
}

ON_EVERY_DEVICE(LanguageModels);

TEST(LanguageModel, CheckpointingRunsEachLayerAgain) {
  const TinyModel folder;
  const LanguageModel model(folder.name(),
                            {.device = Device::cpu(), .gradient_checkpointing = true});
  const Tensor gain = ones({}).requires_grad_();
  int calls = 0;
  const auto counted = [&](const Tensor& x) {
    ++calls;
    return x.narrow(-1, 0, model.projections().front().in_features) * gain;
  };
  const Tensor loss =
      sum(model.forward(some_ids(), {{"model.layers.0.self_attn.o_proj", counted}}));
  EXPECT_EQ(calls, 1);
  loss.backward();
  EXPECT_EQ(calls, 2);
}

/// Its checkpoint has "second" and "first" fused, in that order, and its head is tied.
struct FusedModel final : Model {
  static constexpr std::int64_t kWidth = 8;

  FusedModel(const Config& /*config*/, const Weights& stored)
      : FusedModel(stored.adapted(
            StoredLayout{.prefixes = {{"net.", ""}},
                         .fusions = {{"both", {{"second", kWidth}, {"first", kWidth}}}}})) {}
  explicit FusedModel(const Weights& w)
      : Model({.context = 64}),
        table(w / "table", TinyModel::kVocabulary, kWidth),
        first(w / "first", kWidth, kWidth),
        second(w / "second", kWidth, kWidth),
        head(w / "lm_head", table, true) {}

  Tensor forward(const Batch& batch) const override {
    return second.forward(tanh(first.forward(table.forward(batch.ids))));
  }
  Tensor logits(const Tensor& hidden) const override { return head.forward(hidden); }

  nn::Embedding table;
  nn::Linear first, second;
  nn::LmHead head;
};

TEST(LoraModel, GoesByTheStoredNamesOfAnOwnFamily) {
  const TinyModel folder;
  const TempDir saved;
  const Tensor both = randn({16, 8}, 1);
  folder.save(
      {{"net.table.weight", randn({TinyModel::kVocabulary, 8}, 2)}, {"net.both.weight", both}});
  const LanguageModelOptions options{.device = Device::cpu(), .family = family<FusedModel>()};
  const LoraModel model =
      random_lora(LanguageModel(folder.name(), options), {.targets = {"first", "lm_head"}});
  model.merged().save(saved.path());

  const TensorMap factors = model.state_dict();
  const Tensor term =
      matmul(factors.at("net.both.lora_B.weight"), factors.at("net.both.lora_A.weight")) * 2;
  const TensorMap merged = load_safetensors(saved.path() / "model.safetensors");
  EXPECT_LT(largest_gap(merged.at("net.both.weight"), both + term), 1e-5);
  EXPECT_LT(largest_gap(LanguageModel(saved.path().string(), options).forward(some_ids()),
                        model.forward(some_ids())),
            1e-4);
}

TEST(LoraModel, RefusesBadOptions) {
  const TinyModel folder;
  const LanguageModel base(folder.name(), {.device = Device::cpu()});
  EXPECT_ERROR(LoraModel(base, {.rank = 0}), "rank must be from 1");
  EXPECT_ERROR(LoraModel(base, {.alpha = 0}), "alpha must be positive");
  EXPECT_ERROR(LoraModel(base, {.dropout = 2}), "dropout must be from 0 to 1");
  EXPECT_ERROR(LoraModel(base, {.targets = {"proj"}}), "\"proj\" fits no projection");
  const LanguageModel trainable(folder.name(), {.device = Device::cpu(), .trainable = true});
  EXPECT_ERROR(LoraModel{trainable}, "must be frozen");
  EXPECT_ERROR(LanguageModel(folder.name(), {.quantization = "q8_0", .trainable = true}),
               "cannot be trainable");
}

TEST(LanguageModel, SavingSparesTheSourceAndAnEarlierSave) {
  const TinyModel folder;
  const TempDir saved;
  const LanguageModel model(folder.name(), {.device = Device::cpu()});
  const auto count_in = [](const fs::path& path) {
    return std::distance(fs::directory_iterator(path), {});
  };
  const auto files = count_in(folder.name());
  EXPECT_ERROR(model.save(folder.name() + "/."), "would replace a file of the model");
  EXPECT_ERROR(LoraModel(model).save(folder.name()), "holds a model");
  EXPECT_ERROR(model.save(folder.path("config.json")), "cannot write in this folder");
  EXPECT_ERROR(model.save(saved.path(), DType::i32), "dtype must be");
  EXPECT_EQ(count_in(folder.name()), files);
  LoraModel(model).save(saved.path() / "adapter");
  EXPECT_ERROR(model.save(saved.path() / "adapter"), "holds a PEFT adapter");

  const fs::path target = saved.path() / "model";
  model.save(target);
  const std::string config = read_file(target / "config.json", 1 << 20);
  fs::create_directory(target / "model.safetensors.index.json");
  EXPECT_ERROR(model.save(target, DType::f16), "this is a folder");
  EXPECT_EQ(read_file(target / "config.json", 1 << 20), config);
  EXPECT_EQ(count_in(target), files + 1);
}

TEST(LanguageModel, RefusesBadIdsAndAdapters) {
  const TinyModel folder;
  const LanguageModel model(folder.name(), {.device = Device::cpu()});
  const Tensor ids = zeros({1, 3}, DType::i64);
  const auto same = [](const Tensor& x) { return x; };
  EXPECT_ERROR(model.forward(ids.flatten()), "[batch, tokens]");
  EXPECT_ERROR(model.forward(ids.narrow(1, 0, 0)), "ids must have 1 to");
  EXPECT_ERROR(model.forward(ids + TinyModel::kVocabulary), "out of range");
  EXPECT_ERROR(model.forward(ids, {{"q_proj", same}}), "no projection \"q_proj\"");
  EXPECT_ERROR(model.forward(ids, {{"lm_head", {}}}), "is empty");
  EXPECT_ERROR(model.forward(ids, {{"lm_head", same}}), "lm_head: the adapter's result must be");
}

}  // namespace
}  // namespace wick::test
