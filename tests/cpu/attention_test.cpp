// What only the CPU promises of attention, and the seams between its tiles and splits.
#include "wick/attention.h"

#include <limits>

#include "support/files.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick {
namespace {

Tensor ints(const std::vector<std::int32_t>& values) {
  return Tensor::from(values, {std::ssize(values)});
}

float distance(const Tensor& a, const Tensor& b) {
  return amax(abs(a - b).reshape({-1}), 0).to_vector<float>()[0];
}

TEST(CpuAttention, MatchesItsDefinitionAcrossTilesAndSplits) {
  struct Case {
    std::int64_t queries, keys, heads, window;
  };
  for (const auto [queries, keys, heads, window] : {Case{1, 1300, 1, 2000},
                                                    {1, 1300, 8, 700},
                                                    {1, 1025, 9, 2000},
                                                    {3, 513, 2, 511},
                                                    {97, 129, 1, 200},
                                                    {70, 300, 3, 130},
                                                    {200, 200, 1, 0}}) {
    const Tensor q = randn({1, queries, heads, 20}, 1);
    const Tensor k = randn({1, keys, 1, 20}, 2);
    const Tensor v = randn({1, keys, 1, 35}, 3);
    const Tensor behind = (arange(queries) + (keys - queries)).unsqueeze(1) - arange(keys);
    const Tensor visible =
        ge(behind, zeros({})) * le(behind, full({}, static_cast<double>(window)));
    const Tensor scores = matmul(q.transpose(1, 2), k.permute({0, 2, 3, 1})) * 0.5;
    const Tensor masked =
        where(visible, scores, full({}, -std::numeric_limits<double>::infinity()));
    const Tensor expected = matmul(softmax(masked, -1), v.transpose(1, 2)).transpose(1, 2);
    const Tensor out = attention(q, k, v, {.scale = 0.5F, .causal = true, .window_left = window});
    EXPECT_LT(distance(out, expected), 1e-5F) << queries << " " << keys << " " << heads;
  }
}

TEST(CpuAttention, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Tensor k = randn({1, 3000, 2, 32}, 2);
  const Tensor v = randn({1, 3000, 2, 32}, 3);
  for (const std::int64_t queries : {1, 60}) {
    const Tensor q = randn({1, queries, 8, 32}, 1);
    set_num_threads(1);
    const auto alone = attention(q, k, v, {.causal = true}).to_vector<float>();
    for (const int threads : {2, 5, 0}) {
      set_num_threads(threads);
      EXPECT_EQ(attention(q, k, v, {.causal = true}).to_vector<float>(), alone);
    }
  }
}

TEST(CpuAttention, RefusesBadOffsetsAndLengths) {
  const Tensor x = ones({4, 1, 8});
  const Tensor good = ints({0, 1, 4});
  for (const Tensor& bad : {ints({-1, 1, 4}), ints({0, 3, 2}), ints({0, 1, 5})}) {
    EXPECT_ERROR(attention(x, x, x, {.query_offsets = bad, .key_offsets = good}), "query_offsets");
    EXPECT_ERROR(attention(x, x, x, {.query_offsets = good, .key_offsets = bad}), "key_offsets");
  }
  EXPECT_ERROR(attention(x, x, x, {.query_offsets = good, .max_queries = 2, .key_offsets = good}),
               "sequence 1 has 3 queries, but max_queries is 2");
  const Tensor batch = x.unsqueeze(0);
  for (const int length : {-1, 5}) {
    EXPECT_ERROR(attention(batch, batch, batch, {.key_lengths = ints({length})}), "room for 4");
  }
}

TEST(CpuAttention, ChecksJustThePagesThatItReads) {
  const Tensor cache = ones({3, 4, 1, 8});
  const auto attend = [&](const std::vector<std::int32_t>& pages, int length, int window) {
    return attention(ones({1, 1, 1, 8}), cache, cache,
                     {.window_left = window,
                      .key_lengths = ints({length}),
                      .block_table = ints(pages).unsqueeze(0)});
  };
  EXPECT_ERROR(attend({0, 3}, 5, -1), "page 3");
  EXPECT_ERROR(attend({-1, 2}, 8, 4), "page -1");
  EXPECT_ERROR(attend({0, 1}, 9, -1), "room for 8");
  EXPECT_THAT(attend({-1, 2, 99}, 8, 3).to_vector<float>(), ::testing::Each(1));
}

}  // namespace
}  // namespace wick
