#pragma once

#include <cstdint>

namespace wick::os {

inline constexpr std::int64_t kHugePage = 2 << 20;

/// Pages that take no physical memory until they are written, or null. Where the system has
/// transparent huge pages, a block with room for one starts where one can.
void* map_pages(std::int64_t bytes);
void unmap_pages(void* data, std::int64_t bytes);

/// Only advice, which a system may ignore.
void prefer_huge_pages(void* data, std::int64_t bytes);

/// What can still be allocated: the least that the machine and the process's limits leave.
std::int64_t free_memory();

}  // namespace wick::os
