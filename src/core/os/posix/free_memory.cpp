#include "core/os/posix/free_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "core/os/pages.h"

namespace wick::os {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kKiB = 1024;
constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

/// The number after the word `key`, or without a key the number that starts the file.
std::optional<std::int64_t> read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  std::int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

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

/// What a version of cgroups calls things.
struct CgroupNames {
  /// The middle field of a line in /proc/self/cgroup, with its colons.
  std::string_view controller;
  std::string_view mount, limit, usage, active_files, inactive_files;
};

constexpr CgroupNames kCgroupVersions[] = {
    {"::", "sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"},
    {":memory:", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "total_active_file", "total_inactive_file"},
};

std::int64_t left_in_cgroup(const fs::path& folder, const CgroupNames& names) {
  const auto limit = read_number(folder / names.limit);
  if (!limit) return kUnlimited;
  // Cached files count as used, but make way when memory is needed.
  std::int64_t used = read_number(folder / names.usage).value_or(0);
  for (const std::string_view key : {names.active_files, names.inactive_files}) {
    used -= read_number(folder / "memory.stat", key).value_or(0);
  }
  return *limit - std::max<std::int64_t>(used, 0);
}

/// The least that the process's cgroup and those above it leave.
std::int64_t left_in_cgroups(const fs::path& root, const CgroupNames& names) {
  fs::path folder = root / names.mount;
  std::int64_t left = left_in_cgroup(folder, names);
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::size_t field = line.find(names.controller);
    if (field == std::string::npos || field != line.find(':')) continue;
    const fs::path group = line.substr(field + names.controller.size());
    for (const fs::path& part : group.relative_path()) {
      folder /= part;
      left = std::min(left, left_in_cgroup(folder, names));
    }
  }
  return left;
}

}  // namespace

std::int64_t free_memory_under(const fs::path& root) {
  std::int64_t left = std::min(left_on_machine(root), left_in_address_space(root));
  for (const CgroupNames& names : kCgroupVersions) {
    left = std::min(left, left_in_cgroups(root, names));
  }
  return std::max<std::int64_t>(left, 0);
}

std::int64_t free_memory() { return free_memory_under("/"); }

}  // namespace wick::os
