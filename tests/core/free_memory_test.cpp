#include "core/os/posix/free_memory.h"

#include <sys/resource.h>

#include "core/os/posix/cgroups.h"
#include "support/files.h"

namespace wick::os {
namespace {

class FreeMemory : public ::testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:   1000 kB\n"); }

  void write(const std::filesystem::path& name, std::string_view content) {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    root_.write(name, content);
  }
  std::int64_t left() const { return free_memory_under(root_.path()); }
  std::optional<int> cores() const { return cgroup_cores(root_.path()); }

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

TEST_F(FreeMemory, HonoursACgroupWithinAContainers) {
  write("proc/self/cgroup", "4:hugetlb,memory:/docker/1/job\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000\n");
  EXPECT_EQ(left(), 6000);
}

TEST_F(FreeMemory, StaysBelowWhereACgroupIsThrottled) {
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "9000\n");
  write("sys/fs/cgroup/job/memory.high", "8000\n");
  EXPECT_EQ(left(), 8000);
}

using CpuQuota = FreeMemory;

TEST_F(CpuQuota, IsTheTightestAboveTheProcess) {
  write("proc/self/cgroup", "0::/slice/job:1\n");
  write("sys/fs/cgroup/slice/job:1/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(cores(), std::nullopt);
  write("sys/fs/cgroup/slice/cpu.max", "350000 100000\n");
  EXPECT_EQ(cores(), 3);
  write("sys/fs/cgroup/slice/job:1/cpu.max", "5000 10000\n");
  EXPECT_EQ(cores(), 1);
}

TEST_F(CpuQuota, IsFoundOnCgroupV1) {
  write("proc/self/cgroup", "6:cpuset:/other\n5:cpuacct,cpu:/docker/1/job\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores(), std::nullopt);
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores(), 2);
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
}  // namespace wick::os
