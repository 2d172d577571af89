#include <chrono>
#include <cstring>

#include "backends/cpu/memory.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "core/os/pages.h"

namespace wick::cpu {

double measure_bandwidth() {
  constexpr Index kBufferBytes = Index{1} << 30;
  constexpr Index kTaskBytes = Index{2} << 20;
  constexpr Index kTaskWords = kTaskBytes / sizeof(std::uint32_t);
  constexpr int kRounds = 3;

  const Index tasks =
      std::max<Index>(1, std::min(kBufferBytes, os::free_memory() / 2) / kTaskBytes);
  const Allocation buffer = allocate_in_huge_pages(tasks * kTaskBytes);
  auto* words = static_cast<std::uint32_t*>(buffer.get());
  // Pages that were never written all share one page of zeros.
  thread_pool().run(tasks, [&](Index i) { std::memset(words + i * kTaskWords, 1, kTaskBytes); });

  // Processors differ in how many streams per thread they read best.
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < kRounds; ++round) {
    for (const Index streams : {1, 2, 4, 8}) {
      const auto start = std::chrono::steady_clock::now();
      thread_pool().run(
          tasks, [&](Index i) { kernels().scan(words + i * kTaskWords, kTaskWords, streams); });
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
  }
  return static_cast<double>(tasks * kTaskBytes) / best.count();
}

}  // namespace wick::cpu
