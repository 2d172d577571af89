#include "wick/language_model.h"

#include "support/devices.h"
#include "support/tiny_model.h"
#include "wick/autograd.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick::test {
namespace {

float largest_gap(const Tensor& a, const Tensor& b) { return amax(abs(a - b)).item(); }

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

  const Tensor ids = Tensor::from(random_tokens(18, 1), {2, 9});
  const Tensor expected = LanguageModel(folder.name(), options).forward(ids);
  const Tensor logits = base.forward(ids, adapters);
  EXPECT_LT(largest_gap(logits, expected), 1e-4);
  EXPECT_GT(largest_gap(base.forward(ids), expected), 0.1);
  EXPECT_FALSE(expected.requires_grad());
  sum(logits).backward();
  for (const Tensor& change : changes) EXPECT_TRUE(any(change.grad()).item<bool>());
}

ON_EVERY_DEVICE(LanguageModels);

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
