#include <gmock/gmock.h>

#include "core/os/system.h"
#include "ops/cases.h"
#include "ops/quantized_weights.h"
#include "support/files.h"
#include "support/primitive_backend.h"
#include "wick/convolution.h"
#include "wick/fast.h"
#include "wick/random.h"

// The fused ops on a backend that has none of their kernels, against the kernels' own references.
namespace wick::test {
namespace {

using Composed = ::testing::TestWithParam<Suite>;

TEST_P(Composed, AgreesWithTheReference) {
  // The large cases are there for the edges of kernels' tiles.
  os::set_variable("WICK_TEST_SMALL", "1");
  const Outcome outcome = run_suite(GetParam(), primitive_device(), Trials::Mode::check_values);
  EXPECT_GT(outcome.cases, 0);
  EXPECT_EQ(outcome.failures, "");
}

std::string name_of(const ::testing::TestParamInfo<Suite>& test) {
  return std::to_string(test.index) + "_" + test.param.name;
}

/// Most suites differ only in what chooses a kernel, such as the dtype. Those with many rows are
/// slow, and for the kernels that take several tiles.
std::vector<Suite> every_third(const std::vector<Suite>& suites) {
  std::vector<Suite> some;
  for (std::size_t i = 0; i < suites.size(); i += 3) {
    if (suites[i].name.find("many_rows") == std::string::npos) some.push_back(suites[i]);
  }
  return some;
}

INSTANTIATE_TEST_SUITE_P(Linear, Composed, ::testing::ValuesIn(every_third(linear_suites())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Experts, Composed, ::testing::ValuesIn(every_third(experts_suites())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Lora, Composed, ::testing::ValuesIn(every_third(lora_suites())), name_of);
INSTANTIATE_TEST_SUITE_P(Route, Composed, ::testing::ValuesIn(route_suites()), name_of);
INSTANTIATE_TEST_SUITE_P(Recurrent, Composed, ::testing::ValuesIn(every_third(recurrent_suites())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Indexer, Composed, ::testing::ValuesIn(indexer_suites()), name_of);
INSTANTIATE_TEST_SUITE_P(Rotary, Composed, ::testing::ValuesIn(rotary_suites()), name_of);
INSTANTIATE_TEST_SUITE_P(Decode, Composed, ::testing::ValuesIn(decode_attention_suites()), name_of);
INSTANTIATE_TEST_SUITE_P(Codes, Composed, ::testing::ValuesIn(every_third(cache_code_suites())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Sampling, Composed, ::testing::ValuesIn(sampling_suites()), name_of);
INSTANTIATE_TEST_SUITE_P(Attention, Composed, ::testing::ValuesIn(every_third(attention_suites())),
                         name_of);
INSTANTIATE_TEST_SUITE_P(AttentionBackward, Composed,
                         ::testing::ValuesIn(every_third(attention_backward_suites())), name_of);

float gap(const Tensor& x, const Tensor& expected) {
  return amax(abs(x.to(Device::cpu()) - expected)).item();
}

TEST(PrimitiveDevice, UnpacksEveryBlockFormatWithoutTheHost) {
  // Rows of very different sizes, down to mxfp4's subnormal units.
  const Tensor scales = Tensor::from(std::vector{1.F, 300.F, 1e-3F, 2e-38F}, {4, 1});
  const Tensor values = randn({4, 512}, 1) * scales;
  const Tensor ids = Tensor::from(std::vector{3, 0, 3}, {3});
  Random random(1);
  for (const DType dtype : kBlockDTypes) {
    const Tensor blocks =
        has_grid(dtype) ? draw_blocks(random, values.shape(), dtype).stored : values.to(dtype);
    const Tensor weight = fast::pack(blocks, primitive_device());
    const Tensor own_ids = ids.to(primitive_device());
    const std::int64_t transfers = primitive_transfers();
    const Tensor all = weight.to(DType::f32);
    const Tensor rows = embedding(own_ids, weight);
    // A grid is uploaded.
    EXPECT_EQ(primitive_transfers() > transfers, has_grid(dtype)) << to_string(dtype);
    EXPECT_EQ(weight.dtype(), dtype);
    EXPECT_EQ(gap(all, blocks.to(DType::f32)), 0) << to_string(dtype);
    EXPECT_EQ(gap(rows, embedding(ids, blocks)), 0) << to_string(dtype);
  }
}

TEST(PrimitiveDevice, MultipliesAWeightOfSeveralSlabs) {
  const Tensor x = randn({2, 4096}, 1);
  const Tensor weight = randn({1100, 4096}, 2).to(DType::bf16);
  EXPECT_LT(gap(linear(x.to(primitive_device()), weight.to(primitive_device())), linear(x, weight)),
            1e-3);
}

TEST(PrimitiveDevice, ConvolvesAndNormalizesImages) {
  const auto run = [](Device device) {
    // With the channels last, which the kernels have a path for.
    const Tensor x = randn({2, 6, 5, 4}, 1).to(device).permute({0, 3, 1, 2});
    const Tensor y = conv2d(x, randn({6, 2, 3, 3}, 2).to(device), randn({6}, 3).to(device),
                            {.padding = 1, .groups = 2});
    return group_norm(y, 3, {}, {}, 1e-5, Activation::silu);
  };
  EXPECT_LT(gap(run(primitive_device()), run(Device::cpu())), 1e-5);
}

TEST(PrimitiveDevice, DoesWithoutF64) {
  const Device device = primitive_device();
  EXPECT_ERROR(ones({2}, DType::f64, device), "primitive:0 has no f64");
  const Tensor expected = linspace(0, 1, 5);
  EXPECT_EQ(gap(linspace(0, 1, 5, DType::f32, device), expected), 0);
  EXPECT_EQ(gap(arange(0.0, 1.1, 0.25, DType::f32, device), expected), 0);
  const Tensor target = zeros({5}, DType::f32, device);
  target.copy_(expected.to(DType::f64));
  EXPECT_THAT(target.to_vector<double>(), ::testing::ElementsAre(0, 0.25, 0.5, 0.75, 1));
  EXPECT_EQ(multinomial(target.narrow(0, 0, 2), 1).item<int>(), 1);
}

}  // namespace
}  // namespace wick::test
