#include "core/os/pages.h"

#include <sys/mman.h>

#include <cstddef>

namespace wick::os {

void* map_pages(std::int64_t bytes) {
  const std::int64_t slack = bytes < kHugePage ? 0 : kHugePage;
  void* data =
      ::mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  if (slack == 0) return data;
  const auto before = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % slack);
  std::byte* const aligned = static_cast<std::byte*>(data) + before;
  if (before > 0) ::munmap(data, before);
  ::munmap(aligned + bytes, slack - before);
  return aligned;
}

void unmap_pages(void* data, std::int64_t bytes) { ::munmap(data, bytes); }

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::int64_t bytes) {
#ifdef MADV_HUGEPAGE
  ::madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace wick::os
