#include <gmock/gmock.h>

#include "ops/cases.h"
#include "ops/fused.h"
#include "ops/gradient_cases.h"
#include "ops/strict_backend.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Contract : public ::testing::Test {
 protected:
  Tensor empty(const Shape& shape, DType dtype = DType::bf16) {
    return Tensor::empty(shape, dtype, backend_.device());
  }

  /// What `work` asks of the backend.
  StrictBackend::Traffic traffic_of(const std::function<void()>& work) {
    backend_.take_traffic();
    work();
    return backend_.take_traffic();
  }

  void expect_kept_by(std::string (*launch)(Device)) {
    EXPECT_THAT(traffic_of([&] { EXPECT_EQ(launch(backend_.device()), ""); }).downloads, IsEmpty());
  }

 private:
  StrictBackend backend_;
};

TEST_F(Contract, IsKeptByTheOpTable) { expect_kept_by(launch_op_table); }
TEST_F(Contract, IsKeptByTheFusedCases) { expect_kept_by(launch_fused_cases); }
TEST_F(Contract, IsKeptByTheAttentionVariants) { expect_kept_by(launch_attention_variants); }
TEST_F(Contract, IsKeptByTheBackwardVariants) {
  expect_kept_by(launch_attention_backward_variants);
}

TEST_F(Contract, IsKeptByTraining) {
  expect_kept_by([](Device device) {
    for (const DType dtype : {DType::f32, DType::bf16, DType::f64})
      launch_gradient_cases(device, dtype);
    return std::string();
  });
}

TEST_F(Contract, ScalarsAreNotUploaded) {
  const Tensor x = empty({4});
  const auto traffic = traffic_of([&] { 1 - x * 0.5 + full({4}, 2, x.dtype(), x.device()); });
  EXPECT_THAT(traffic.uploads, IsEmpty());
  EXPECT_EQ(traffic.copies, 0);
}

TEST_F(Contract, StridedOperandsAreNotCopied) {
  const Tensor x = empty({3, 8, 16});
  const Tensor weight = empty({16, 16});
  const Tensor ones = empty({8});
  const auto traffic = traffic_of([&] {
    exp(x.transpose(0, 2)) + x.slice(1, 0, 8, 8).transpose(0, 2);
    matmul(x, x.transpose(1, 2));
    matmul(x, weight.transpose(0, 1));
    linear(x.select(1, 7), weight);
    rms_norm(x.narrow(2, 8, 8), ones);
  });
  EXPECT_EQ(traffic.copies, 0);
}

TEST_F(Contract, ANormOfStridedRowsWithAResidualAllocatesOnlyItsResult) {
  const Tensor q = empty({3, 48}).narrow(1, 16, 16);
  const Tensor residual = empty({3, 16});
  const Norm norm{.weight = empty({16})};
  EXPECT_THAT(traffic_of([&] { fast::normalize(q, norm, residual); }).allocations,
              ElementsAre(3 * 16 * 2));
}

TEST_F(Contract, ADecoderLayerAllocatesOnlyItsResults) {
  const Tensor x = empty({2, 16});
  const Tensor weight = empty({48, 16});
  const Norm norm{.weight = empty({16})};
  const Tensor per_token = empty({2}, DType::i32);
  const Rotation rotation{empty({4}, DType::f32)};
  const CacheWrite cache{empty({3, 4, 2, 8}), empty({3, 4, 2, 8}), per_token};
  const AttentionOptions options{.causal = true,
                                 .query_offsets = empty({3}, DType::i32),
                                 .key_lengths = per_token,
                                 .block_table = empty({5, 2}, DType::i32).transpose(0, 1)};
  const auto traffic = traffic_of([&] {
    const Tensor qkv = fast::linear(x, {&weight, 1}, {.norm = &norm}).view({2, 3, 2, 8});
    const Tensor q = fast::rotate_and_cache(qkv.select(1, 0), qkv.select(1, 1), qkv.select(1, 2),
                                            per_token, rotation, cache);
    attention(q, cache.keys, cache.values, options);
  });
  EXPECT_THAT(traffic.allocations, ElementsAre(2 * 48 * 2, 2 * 16 * 2, 2 * 16 * 2));
  EXPECT_THAT(traffic.uploads, IsEmpty());
}

TEST_F(Contract, AMatchingHostTensorIsOneUpload) {
  const Tensor target = empty({4, 6}, DType::f32);
  const auto traffic = traffic_of([&] { target.narrow(0, 1, 2).copy_(ones({2, 6})); });
  EXPECT_THAT(traffic.uploads, ElementsAre(48));
  EXPECT_THAT(traffic.allocations, IsEmpty());
  EXPECT_EQ(traffic.copies, 0);
}

TEST_F(Contract, ABroadcastSourceTravelsOnce) {
  const Tensor target = empty({100, 6}, DType::f32);
  EXPECT_THAT(traffic_of([&] { target.copy_(ones({6})); }).uploads, ElementsAre(24));
}

TEST_F(Contract, LargeWeightsAreConvertedOnTheDeviceInPieces) {
  constexpr std::int64_t kPiece = 64 << 20;
  constexpr std::int64_t kCount = kPiece / 8 + 5;
  const Tensor target = empty({kCount}, DType::i32);
  const auto traffic = traffic_of([&] { target.copy_(arange(kCount)); });
  EXPECT_THAT(traffic.allocations, ElementsAre(kPiece));
  EXPECT_THAT(traffic.uploads, ElementsAre(kPiece, 40));
  EXPECT_EQ(traffic.copies, 2);
  EXPECT_THAT(target.narrow(0, kCount - 6, 2).to_vector<std::int32_t>(),
              ElementsAre(kCount - 6, kCount - 5));
}

TEST_F(Contract, ReadingIsOneDownload) {
  const Tensor x = empty({5}, DType::i32);
  const auto traffic = traffic_of([&] { x.to_vector<std::int32_t>(); });
  EXPECT_THAT(traffic.downloads, ElementsAre(20));
  EXPECT_THAT(traffic.allocations, IsEmpty());
}

TEST_F(Contract, TensorsMoveBetweenTwoDevices) {
  StrictBackend other;
  const Tensor source = arange(6, DType::f32, other.device()).view({2, 3}).transpose(0, 1);
  const Tensor target = empty({3, 2});
  target.copy_(source);
  EXPECT_THAT(target.to_vector<float>(), ElementsAre(0, 3, 1, 4, 2, 5));
}

}  // namespace
}  // namespace wick::test
