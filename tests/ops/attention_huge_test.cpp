#include <gtest/gtest.h>

#include "backends/cuda/cuda.h"
#include "core/backend.h"
#include "core/environment.h"
#include "ops/attention.h"
#include "wick/random.h"

// The last sequence of each tensor starts past element 2^31. What it gives has to match a small
// call on a copy of it.
namespace wick::test {
namespace {

constexpr std::int64_t kTokens = 128;
constexpr std::int64_t kHeads = 16;
constexpr std::int64_t kHugeDim = 128;
constexpr std::int64_t kBatch = (std::int64_t{1} << 31) / (kTokens * kHeads * kHugeDim) + 8;
/// Five such tensors of 4 GiB, and room for the backward pass's temporaries.
constexpr std::int64_t kNeededBytes = std::int64_t{32} << 30;

Tensor empty_like(const Tensor& x) { return Tensor::empty(x.shape(), x.dtype(), x.device()); }

/// The last `count` entries, in memory of their own.
Tensor tail(const Tensor& x, std::int64_t count) {
  const Tensor entries = x.narrow(0, x.size(0) - count, count);
  Tensor copy = empty_like(entries);
  copy.copy_(entries);
  return copy;
}

float largest(const Tensor& x) { return amax(abs(x).reshape({-1}), 0).to_vector<float>()[0]; }

/// The two may come from different kernels, so they agree only to two ulps of bf16.
void expect_tail(std::string_view name, const Tensor& huge, const Tensor& small) {
  const Tensor difference = tail(huge, small.size(0)).to(DType::f32) - small.to(DType::f32);
  EXPECT_LT(largest(difference), 0x1p-6 * largest(small)) << name;
}

class HugeAttention : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!cuda::gpu_present()) GTEST_SKIP() << "no NVIDIA GPU";
    if (env_flag("WICK_TEST_SMALL")) GTEST_SKIP() << "WICK_TEST_SMALL is set";
    const Device device = Device::cuda();
    if (Backend::of(device).free_memory() < kNeededBytes) GTEST_SKIP() << "needs 32 GiB on the GPU";
    data_ = randn({kBatch + 3, kTokens, kHeads, kHugeDim}, 1, DType::bf16, device);
  }

  /// One of four inputs, which overlap to save memory.
  Tensor input(std::int64_t index) const { return data_.narrow(0, index, kBatch); }

  Tensor counting(std::int64_t count) const { return arange(count, DType::i32, data_.device()); }

  /// out and the gradients of q, k and v, given q, k, v and the gradient of out.
  static std::vector<Tensor> both_passes(const std::vector<Tensor>& x, AttentionOptions options) {
    AttentionResult result;
    options.log_sum_exp = &result.log_sum_exp;
    result.out = attention(x[0], x[1], x[2], options);
    const AttentionGradients gradients{x[3], empty_like(x[0]), empty_like(x[1]), empty_like(x[2])};
    run_attention(checked_attention_backward(x[0], x[1], x[2], options, result, gradients));
    return {result.out, gradients.q, gradients.k, gradients.v};
  }

  void expect_both_passes(const Shape& shape, const AttentionOptions& options) const {
    std::vector<Tensor> huge;
    std::vector<Tensor> small;
    for (std::int64_t i = 0; i < 4; ++i) {
      huge.push_back(input(i).view(shape));
      small.push_back(tail(input(i), 1));
    }
    huge = both_passes(huge, options);
    small = both_passes(small, {.causal = options.causal});
    for (int i = 0; const char* name : {"out", "grad_q", "grad_k", "grad_v"}) {
      expect_tail(name, huge[i].view(input(0).shape()), small[i]);
      ++i;
    }
  }

 private:
  Tensor data_;
};

TEST_F(HugeAttention, FixedLengthsForwardAndBackward) { expect_both_passes(input(0).shape(), {}); }

TEST_F(HugeAttention, PackedForwardAndBackward) {
  const Tensor offsets = counting(kBatch + 1) * kTokens;
  expect_both_passes(
      {-1, kHeads, kHugeDim},
      {.causal = true, .query_offsets = offsets, .max_queries = kTokens, .key_offsets = offsets});
}

TEST_F(HugeAttention, PagedPromptAndDecode) {
  constexpr std::int64_t kPageSize = 64;
  constexpr std::int64_t kPages = 8;
  const Tensor k = input(1).view({-1, kPageSize, kHeads, kHugeDim});
  const Tensor v = input(2).view(k.shape());
  for (const std::int64_t queries : {kTokens, std::int64_t{1}}) {
    const Tensor q = input(0).narrow(0, 0, 1).narrow(1, 0, queries);
    AttentionOptions options{.causal = true,
                             .key_lengths = counting(1) + kPages * kPageSize,
                             .block_table = counting(kPages).view({1, kPages})};
    const Tensor small = attention(q, tail(k, kPages), tail(v, kPages), options);
    options.block_table = options.block_table + (k.size(0) - kPages);
    expect_tail(queries == 1 ? "decode" : "prompt", attention(q, k, v, options), small);
  }
}

}  // namespace
}  // namespace wick::test
