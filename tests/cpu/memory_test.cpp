#include "backends/cpu/memory.h"

#include <algorithm>
#include <vector>

#include "support/files.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace wick::cpu {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

#ifdef __linux__
std::int64_t resident_bytes(void* data, std::int64_t bytes) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages(bytes / page);
  EXPECT_EQ(mincore(data, bytes, pages.data()), 0);
  return page * std::ranges::count_if(pages, [](unsigned char flags) { return flags & 1; });
}

TEST(Allocate, LeavesLargeBlocksUntouched) {
  const Allocation block = allocate(300 * kMiB);
  EXPECT_EQ(resident_bytes(block.get(), 300 * kMiB), 0);
}

TEST(Allocate, ReusesFreedPages) {
  constexpr std::int64_t kBytes = 64 * kMiB;
  std::fill_n(static_cast<char*>(allocate(kBytes).get()), kMiB, 1);
  EXPECT_GE(resident_bytes(allocate(kBytes).get(), kBytes), kMiB);
}

TEST(Allocate, StartsLargeBlocksOnAHugePage) {
  for (const std::int64_t bytes : {130 * kMiB, 131 * kMiB + 1}) {
    const Allocation block = allocate_in_huge_pages(bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % (2 * kMiB), 0U);
    // Trimming the mapping must have left both ends.
    auto* data = static_cast<volatile char*>(block.get());
    data[0] = 1;
    data[bytes - 1] = 1;
  }
}
#endif

TEST(Allocate, AlignsEverySize) {
  for (const std::int64_t bytes : {0, 1, 63, 4096, 65535, 65536, 65537, 3 << 20}) {
    const Allocation block = allocate(bytes);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % 64, 0U);
    std::fill_n(static_cast<char*>(block.get()), bytes, 1);
  }
}

TEST(Allocate, NamesTheSizeAndARemedy) {
  EXPECT_ERROR(allocate(std::int64_t{1} << 49), "out of memory: cannot allocate 512");
  EXPECT_ERROR(allocate(std::numeric_limits<std::int64_t>::max()), "use a smaller model");
}

}  // namespace
}  // namespace wick::cpu
