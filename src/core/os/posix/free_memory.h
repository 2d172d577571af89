#pragma once

#include <cstdint>
#include <filesystem>

namespace wick::os {

/// `free_memory`, with /proc and /sys found under `root`.
std::int64_t free_memory_under(const std::filesystem::path& root);

}  // namespace wick::os
