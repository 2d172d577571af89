#include "engine/cache_plan.h"

#include "support/files.h"
#include "support/llama.h"

namespace wick {
namespace {

using ::testing::ElementsAre;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;
constexpr std::int64_t kPageBytes = 32 << 20;

Footprint footprint(const LlamaConfig& config = test::llama_7b()) {
  return Footprint::of(test::builder(config),
                       random_weights(DType::f16, "7B", {.dtype = DType::f16}));
}

/// With a GPU's way of stepping.
CachePlan plan(EngineOptions options, std::int64_t memory,
               const LlamaConfig& config = test::llama_7b()) {
  options.chunk = 2048;
  options.steps_in_flight = 2;
  options.spare_memory = 256 << 20;
  return plan_cache(footprint(config), config.context, options, memory);
}

TEST(CachePlan, FootprintMatchesThePublishedParameterCount) {
  const Footprint model = footprint();
  EXPECT_EQ(model.weight_bytes, 2 * 6'738'415'616);
  EXPECT_EQ(model.weight_bytes - model.streamed_bytes(), 2 * 32000 * 4096);
  EXPECT_EQ(model.cache.groups().at(0).token_bytes * kPageSize, kPageBytes);
}

TEST(CachePlan, TakesNoMoreThanTheContextNeeds) {
  EXPECT_THAT(plan({}, 80 * kGiB).pages, ElementsAre(64));
  EXPECT_THAT(plan({.context = 65, .slots = 3}, 80 * kGiB).pages, ElementsAre(6));
}

TEST(CachePlan, ShortensTheContextToFit) {
  const CachePlan small = plan({}, 14 * kGiB);
  EXPECT_GE(small.context, 702);
  EXPECT_LT(small.context, 4096);
  EXPECT_THAT(small.pages, ElementsAre(small.context / kPageSize));
  EXPECT_EQ(plan({.kv_memory = 3 * kPageBytes + 1}, 80 * kGiB).context, 192);
}

TEST(CachePlan, SlotsShareWhatIsLeft) {
  const CachePlan shared = plan({.kv_memory = 160 * kPageBytes, .slots = 8}, 80 * kGiB);
  EXPECT_EQ(shared.context, 4096);
  EXPECT_EQ(shared.full_sequences, 2);
  EXPECT_THAT(shared.pages, ElementsAre(160));
}

TEST(CachePlan, WindowsNeedNotHoldTheWholeContext) {
  LlamaConfig config = test::llama_7b();
  config.context = 32768;
  config.windows[1] = 1024;
  EXPECT_THAT(plan({}, 80 * kGiB, config).pages, ElementsAre(512, (1024 + 2 * 2048) / 64 + 1));
}

TEST(CachePlan, LeavesHeadroomUnlessALimitThatIsGivenNeedsIt) {
  const std::int64_t all = plan({}, 15 * kGiB).pages[0];
  EXPECT_THAT(plan({.headroom = 3 * kPageBytes}, 15 * kGiB).pages, ElementsAre(all - 3));
  EXPECT_THAT(plan({.headroom = 80 * kGiB}, 15 * kGiB).pages, ElementsAre(all / 2));
  EXPECT_THAT(plan({.context = all * kPageSize, .headroom = kGiB}, 15 * kGiB).pages,
              ElementsAre(all));
  EXPECT_THAT(plan({.kv_memory = all * kPageBytes, .headroom = kGiB}, 15 * kGiB).pages,
              ElementsAre(all));
}

TEST(CachePlan, BatchesShrinkOnlyWhereMemoryIsShort) {
  const Footprint model = footprint();
  const EngineOptions wanted{.slots = 256};
  EXPECT_EQ(affordable_slots(model, wanted, 16 * kGiB), 256);
  EXPECT_EQ(affordable_chunk(model, wanted, 16 * kGiB), 512);

  const std::int64_t tight = model.weight_bytes + 4 * kPageBytes;
  EXPECT_ERROR(plan_cache(model, 4096, wanted, tight), "a smaller batch");
  const EngineOptions fitted{.slots = affordable_slots(model, wanted, tight),
                             .chunk = affordable_chunk(model, wanted, tight)};
  EXPECT_GE(plan_cache(model, 4096, fitted, tight).context, kPageSize);
}

TEST(CachePlan, TheChunkGrowsOnlyWhereThatCostsNoContext) {
  const EngineOptions options{.chunk = 2048, .fed_tokens = 8192};
  EXPECT_EQ(grown_chunk(footprint(), options, 80 * kGiB), 8192);
  EXPECT_EQ(grown_chunk(footprint(), {.chunk = 2048, .fed_tokens = 1024}, 80 * kGiB), 2048);
  LlamaConfig endless = test::llama_7b();
  endless.context = 1 << 20;
  EXPECT_EQ(grown_chunk(footprint(endless), options, 80 * kGiB), 2048);
}

TEST(CachePlan, WhatCannotFitIsAnError) {
  EXPECT_ERROR(plan({}, 8 * kGiB), "needs 12.6 GiB for its weights");
  EXPECT_ERROR(plan({.context = 4096}, 14 * kGiB), "4096 tokens need 2.0 GiB");
  EXPECT_ERROR(plan({.context = 100, .kv_memory = kPageBytes}, 80 * kGiB),
               "at most 64, or raise kv_memory");
  EXPECT_ERROR(plan({.kv_memory = 1000}, 80 * kGiB), "give it at least 32.0 MiB");
}

}  // namespace
}  // namespace wick
