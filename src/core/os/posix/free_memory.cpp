#include "core/os/posix/free_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "core/os/pages.h"
#include "core/os/posix/cgroups.h"

namespace wick::os {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kKiB = 1024;
constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

std::int64_t left_on_machine(const fs::path& root) {
  if (const auto kib = read_number(root / "proc/meminfo", "MemAvailable:")) return *kib * kKiB;
  return std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
}

std::int64_t left_in_address_space(const fs::path& root) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur >= rlim_t{kUnlimited}) return kUnlimited;
  const std::int64_t used = read_number(root / "proc/self/status", "VmSize:").value_or(0) * kKiB;
  return static_cast<std::int64_t>(limit.rlim_cur) - used;
}

}  // namespace

std::int64_t free_memory_under(const fs::path& root) {
  const std::int64_t left = std::min({left_on_machine(root), left_in_address_space(root),
                                      cgroup_memory_left(root).value_or(kUnlimited)});
  return std::max<std::int64_t>(left, 0);
}

std::int64_t free_memory() { return free_memory_under("/"); }

}  // namespace wick::os
