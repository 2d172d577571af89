#include "core/os/posix/cgroups.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace wick::os {
namespace {

namespace fs = std::filesystem;

/// Version 2 has one hierarchy, which names no controller.
constexpr std::string_view kUnified;

/// The process's place in a controller's hierarchy, from a line such as "4:cpu,cpuacct:/a/b".
fs::path own_cgroup(const fs::path& root, std::string_view controller) {
  const auto listed = [](std::string_view names) { return ',' + std::string(names) + ','; };
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (listed(names).find(listed(controller)) != std::string::npos) return path;
  }
  return {};
}

/// The folders of the process's cgroup and of those above it.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  const fs::path mount = root / "sys/fs/cgroup" / controller;
  const fs::path own = own_cgroup(root, controller).relative_path();
  // A container's mount starts at its own cgroup, and so lacks the start of the path.
  for (auto start = own.begin(); start != own.end(); ++start) {
    std::vector folders{mount};
    for (auto part = start; part != own.end(); ++part) folders.push_back(folders.back() / *part);
    if (std::error_code ignored; fs::is_directory(folders.back(), ignored)) return folders;
  }
  return {mount};
}

/// What a version of cgroups calls things.
struct MemoryNames {
  std::string_view controller, limit, usage, active_files, inactive_files;
};

constexpr MemoryNames kMemoryLimits[] = {
    {kUnified, "memory.max", "memory.current", "active_file", "inactive_file"},
    // Beyond this one, a process is slowed to a crawl.
    {kUnified, "memory.high", "memory.current", "active_file", "inactive_file"},
    {"memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file",
     "total_inactive_file"},
};

std::int64_t memory_in_use(const fs::path& folder, const MemoryNames& names) {
  // Cached files count as used, but make way when memory is needed.
  std::int64_t used = read_number(folder / names.usage).value_or(0);
  for (const std::string_view key : {names.active_files, names.inactive_files}) {
    used -= read_number(folder / "memory.stat", key).value_or(0);
  }
  return std::max<std::int64_t>(used, 0);
}

}  // namespace

std::optional<int> cgroup_cores(const fs::path& root) {
  std::optional<int> fewest;
  for (const std::string_view controller : {kUnified, std::string_view("cpu")}) {
    for (const fs::path& folder : cgroup_folders(root, controller)) {
      std::int64_t quota = 0;
      std::int64_t period = 0;
      if (controller == kUnified) {
        std::ifstream(folder / "cpu.max") >> quota >> period;
      } else {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
      }
      if (quota <= 0 || period <= 0) continue;
      const int cores = std::max(static_cast<int>(quota / period), 1);
      fewest = std::min(fewest.value_or(cores), cores);
    }
  }
  return fewest;
}

std::optional<std::int64_t> cgroup_memory_left(const fs::path& root) {
  std::optional<std::int64_t> least;
  for (const MemoryNames& names : kMemoryLimits) {
    for (const fs::path& folder : cgroup_folders(root, names.controller)) {
      const std::optional<std::int64_t> limit = read_number(folder / names.limit);
      if (!limit) continue;
      const std::int64_t left = *limit - memory_in_use(folder, names);
      least = std::min(least.value_or(left), left);
    }
  }
  return least;
}

std::optional<std::int64_t> read_number(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  std::int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace wick::os
