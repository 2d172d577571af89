#include "backends/cuda/memory_pool.h"

#include <map>
#include <random>

#include "support/files.h"

namespace wick::cuda {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

class MemoryPoolTest : public ::testing::Test {
 protected:
  std::int64_t taken() const { return capacity - gpu->free_memory(); }

  const test::ScopedEnv pooled{"WICK_CUDA_EXACT_MEMORY", std::nullopt};
  const std::unique_ptr<Gpu> gpu = make_dry_run_gpu(Target::of(80));
  const std::int64_t capacity = gpu->free_memory();
  std::shared_ptr<MemoryPool> pool = std::make_shared<MemoryPool>(*gpu);
};

TEST_F(MemoryPoolTest, SplitsAndMergesAFreedSegment) {
  const void* whole = pool->allocate(8 * kMiB).get();
  {
    const auto first = pool->allocate(3 * kMiB);
    const auto second = pool->allocate(5 * kMiB);
    EXPECT_EQ(taken(), 8 * kMiB);
  }
  EXPECT_EQ(pool->allocate(8 * kMiB).get(), whole);
}

TEST_F(MemoryPoolTest, ASmallBlockPinsNoLargeSegment) {
  pool->allocate(64 * kMiB);
  const auto small = pool->allocate(4);
  pool->trim();
  EXPECT_EQ(taken(), 2 * kMiB);
}

TEST_F(MemoryPoolTest, ABlockOutlivesItsPool) {
  auto block = pool->allocate(1);
  pool.reset();
  EXPECT_GT(taken(), 0);
  block.reset();
  EXPECT_EQ(taken(), 0);
}

TEST_F(MemoryPoolTest, RandomUseNeverOverlapsAndGivesAllBack) {
  std::mt19937 random(1);
  std::map<std::byte*, std::pair<std::int64_t, std::shared_ptr<void>>> live;
  for (int step = 0; step < 5000; ++step) {
    if (step % 500 == 0) pool->trim();
    if (random() % 100 < live.size()) {
      live.erase(std::next(live.begin(), static_cast<int>(random() % live.size())));
      continue;
    }
    const auto bytes = static_cast<std::int64_t>(random() % (1U << random() % 25));
    auto block = pool->allocate(bytes);
    auto* start = static_cast<std::byte*>(block.get());
    gpu->upload(nullptr, start, bytes);  // The dry run checks that it lies within one segment.
    const auto [at, is_new] = live.try_emplace(start, bytes, std::move(block));
    ASSERT_TRUE(is_new);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(start) % 256, 0U);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second.first <= start);
    ASSERT_TRUE(std::next(at) == live.end() || start + bytes <= std::next(at)->first);
  }
  live.clear();
  pool->trim();
  EXPECT_EQ(taken(), 0);
}

}  // namespace
}  // namespace wick::cuda
