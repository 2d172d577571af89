#include "core/os/pages.h"

#include <algorithm>

#include "core/os/windows/win32.h"

namespace wick::os {

void* map_pages(std::int64_t bytes) {
  return ::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* data, std::int64_t /*bytes*/) { ::VirtualFree(data, 0, MEM_RELEASE); }

// Large pages take a privilege that users lack.
void prefer_huge_pages(void* /*data*/, std::int64_t /*bytes*/) {}

std::int64_t free_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof(status)};
  ::GlobalMemoryStatusEx(&status);
  return static_cast<std::int64_t>(std::min(status.ullAvailPhys, status.ullAvailPageFile));
}

}  // namespace wick::os
