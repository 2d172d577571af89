#include "cpu/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "support/files.h"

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
#endif

TEST(Allocate, AlignsEverySize) {
  for (const std::int64_t bytes : {0, 1, 63, 4096, 65535, 65536, 65537, 3 << 20}) {
    const Allocation block = allocate(bytes);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % 64, 0U);
    std::fill_n(static_cast<char*>(block.get()), bytes, 1);
  }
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

TEST(Allocate, NamesTheSizeAndARemedy) {
  EXPECT_ERROR(allocate(std::int64_t{1} << 49), "out of memory: cannot allocate 512");
  EXPECT_ERROR(allocate(std::numeric_limits<std::int64_t>::max()), "use a smaller model");
}

class FreeMemory : public ::testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:   1000 kB\n"); }

  void write(const std::filesystem::path& name, std::string_view content) {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    root_.write(name, content);
  }
  std::int64_t left() const { return free_memory(root_.path()); }

 private:
  test::TempDir root_;
};

TEST_F(FreeMemory, IsWhatTheMachineHasAvailable) { EXPECT_EQ(left(), 1024000); }

TEST_F(FreeMemory, HonoursTheTightestCgroupAboveTheProcess) {
  write("proc/self/cgroup", "0::/slice/job\n");
  write("sys/fs/cgroup/slice/job/memory.max", "max\n");
  write("sys/fs/cgroup/slice/memory.max", "9000\n");
  write("sys/fs/cgroup/slice/memory.current", "5000\n");
  write("sys/fs/cgroup/slice/memory.stat", "anon 4700\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(left(), 4300);
  write("sys/fs/cgroup/slice/memory.current", "99000\n");
  EXPECT_EQ(left(), 0);
}

TEST_F(FreeMemory, HonoursAContainerOnCgroupV1) {
  write("proc/self/cgroup", "5:cpu:/docker/1\n4:memory:/docker/1\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
  EXPECT_EQ(left(), 4500);
}

TEST_F(FreeMemory, HonoursTheAddressSpaceLimit) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  if (before.rlim_max != RLIM_INFINITY) GTEST_SKIP() << "the address space is limited already";
  // The limit is real, so it is set beyond what even a sanitizer reserves.
  constexpr std::int64_t kLimitKib = std::int64_t{1} << 40;
  write("proc/self/status", "VmSize:\t" + std::to_string(kLimitKib - 3) + " kB\n");
  const rlimit limited{kLimitKib * 1024, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limited), 0);
  EXPECT_EQ(left(), 3072);
  setrlimit(RLIMIT_AS, &before);
}

}  // namespace
}  // namespace wick::cpu
