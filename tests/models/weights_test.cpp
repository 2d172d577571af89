#include "nn/weights.h"

#include <array>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/ops.h"

namespace wick {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TensorMap stored() {
  return {{"mlp.a", Tensor::from<float>({1, 2, 3, 4}, {2, 2})},
          {"mlp.b", Tensor::from<float>({5, 6}, {1, 2}).to(DType::bf16)},
          {"mlp.bias", Tensor::from<float>({7, 8}, {2})},
          {"mlp.counts", zeros({2}, DType::i32)}};
}

const std::array<Weights::Part, 2> kParts{{{"a", 2}, {"b", 1}}};

class WeightsTest : public test::DeviceTest {};

TEST_P(WeightsTest, CopiedPartsAreAdjacentAndFrozen) {
  const Weights weights(stored(), {device(), DType::f16});
  const std::vector<Tensor> parts = (weights / "mlp").matrices(kParts, 2);
  EXPECT_THAT(parts[0].to_vector<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(parts[1].to_vector<float>(), ElementsAre(5, 6));
  EXPECT_EQ(parts[0].device(), device());
  EXPECT_EQ(data_as<std::byte>(parts[0]) + byte_size(parts[0]), parts[1].data());
  EXPECT_TRUE(is_frozen(parts[1]));
  EXPECT_EQ(weights.vector("mlp.bias", 2).dtype(), DType::f16);
}

TEST_P(WeightsTest, RandomWeightsSuitTheirRole) {
  const Weights weights = random_weights(DType::f16, "model", {device(), DType::f32});
  EXPECT_THAT(weights.vector("norm.weight", 3).to_vector<float>(), Each(1));
  const Tensor matrix = weights.matrix("a.weight", 100, 100).to(DType::f32).view({-1});
  EXPECT_NEAR(sqrt(mean(matrix * matrix, 0)).to_vector<float>()[0], 0.02, 0.001);
  EXPECT_NE(weights.matrix("b.weight", 100, 100).to_vector<float>(), matrix.to_vector<float>());
}

ON_EVERY_DEVICE(WeightsTest);

TEST(Weights, TheCpuReadsTheCheckpointInPlace) {
  const TensorMap tensors = stored();
  const Weights weights(tensors, {Device::cpu(), DType::f32});
  EXPECT_EQ(weights.matrix("mlp.b", 1, 2).data(), tensors.at("mlp.b").data());
}

TEST(Weights, BytesAreCountedAndLeftoversAreRefused) {
  const Weights all(stored());
  (all / "mlp").matrix("b", 1, 2);
  (all / "mlp").vector("bias", 2);
  EXPECT_EQ(ledger_of(all).bytes, 2 * 2 + 2 * 4);
  EXPECT_ERROR(all.refuse_unused(), R"(no use for 2 of the stored tensors, such as "mlp.a")");
  all.matrix("mlp.a", 2, 2);
  EXPECT_NO_THROW(all.refuse_unused({"mlp.count"}));
}

TEST(Weights, OnlyAnExactCopyOfATiedTableIsMerged) {
  const Tensor table = ones({1000, 300});
  const Tensor head = table.clone();
  const auto merged = [](StoredTensors tensors) {
    merge_tied(tensors, "table", "head");
    return listed(tensors, " ", [](const auto& entry) { return entry.first; });
  };
  EXPECT_EQ(merged({{"head", head}}), "table");
  EXPECT_EQ(merged({{"table", table}, {"head", head}}), "table");
  head.select(0, 999).select(0, 299).fill_(2);
  EXPECT_EQ(merged({{"table", table}, {"head", head}}), "head table");
}

TEST(Weights, TensorsThatAreRenamedAlikeHaveToBeEqual) {
  const StoredLayout layout{.prefixes = {{"old.", "new."}}};
  const auto renamed = [&](float value) {
    return layout.applied_to({{"new.a", ones({2})}, {"old.a", full({2}, value)}}, "model");
  };
  EXPECT_EQ(renamed(1).size(), 1U);
  EXPECT_ERROR(renamed(2), R"(two stored tensors stand for "new.a")");
}

TEST(Weights, FaultsNameTheTensor) {
  const Weights mlp = Weights(stored(), {}) / "mlp";
  EXPECT_ERROR(mlp.matrix("c", 2, 2), R"(model: the weights have no tensor "mlp.c")");
  EXPECT_ERROR(mlp.matrix("a", 2, 3), R"("mlp.a" has shape [2, 2], but the config implies [2, 3])");
  EXPECT_ERROR(mlp.vector("counts", 2), R"("mlp.counts" is stored as i32)");
  EXPECT_ERROR(Weights(stored(), {.dtype = DType::i32}), "expected f32, f16 or bf16");
}

}  // namespace
}  // namespace wick
