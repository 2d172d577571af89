#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

// The limits of the process's cgroup and of those above it, in either version of cgroups. /proc and
// /sys are found under `root`.
namespace wick::os {

/// The tightest CPU quota, in whole cores and at least one.
std::optional<int> cgroup_cores(const std::filesystem::path& root);
/// The fewest bytes that a memory limit leaves.
std::optional<std::int64_t> cgroup_memory_left(const std::filesystem::path& root);

/// The number after the word `key`, or without a key the number that starts the file.
std::optional<std::int64_t> read_number(const std::filesystem::path& path,
                                        std::string_view key = {});

}  // namespace wick::os
