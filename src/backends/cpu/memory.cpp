#include "backends/cpu/memory.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/os/fork.h"
#include "core/os/pages.h"

namespace wick::cpu {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr std::int64_t kMiB = 1 << 20;
/// Blocks from this size on are mapped. AddressSanitizer can only guard those from the heap.
constexpr std::int64_t kLargeBlock = HWY_IS_ASAN ? 64 * kMiB : kMiB / 16;
constexpr std::int64_t kTinyBlock = HWY_IS_ASAN ? 0 : 256;
/// The system promises more than it has, and kills the process that takes it up on that. So blocks
/// from this size on are checked against the free memory first.
constexpr std::int64_t kCheckedBlock = 64 * kMiB;
constexpr std::int64_t kMaxSpareBytes = 256 * kMiB;
constexpr std::size_t kMaxSpareBlocks = 256;

struct Mapping {
  void* data;
  std::int64_t bytes;
};

class SpareBlocks;
SpareBlocks& spare_blocks();

/// Freed mappings, oldest first. Each serves requests down to half its size.
class SpareBlocks {
 public:
  SpareBlocks() {
    blocks_.reserve(kMaxSpareBlocks + 1);
    const auto unlock = [] { spare_blocks().mutex_.unlock(); };
    os::on_fork({[] { spare_blocks().mutex_.lock(); }, unlock, unlock});
  }

  std::optional<Mapping> take(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    // Of the closest fits the newest, which is the likeliest to be in a cache.
    auto best = blocks_.end();
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
      const std::int64_t limit = best == blocks_.end() ? 2 * bytes : best->bytes;
      if (block->bytes >= bytes && block->bytes <= limit) best = block;
    }
    if (best == blocks_.end()) {
      // The new block will serve in place of these, which would pile up as requests grow.
      unmap_if(
          [&](const Mapping& block) { return block.bytes < bytes && 2 * block.bytes > bytes; });
      return std::nullopt;
    }
    const Mapping block = *best;
    blocks_.erase(best);
    bytes_ -= block.bytes;
    return block;
  }

  void give(Mapping block) {
    if (block.bytes > kMaxSpareBytes / 2) return unmap(block);
    const std::lock_guard lock(mutex_);
    blocks_.push_back(block);
    bytes_ += block.bytes;
    while (bytes_ > kMaxSpareBytes || blocks_.size() > kMaxSpareBlocks) {
      unmap_if([oldest = blocks_[0].data](const Mapping& spare) { return spare.data == oldest; });
    }
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    unmap_if([](const Mapping&) { return true; });
  }

 private:
  static void unmap(Mapping block) { os::unmap_pages(block.data, block.bytes); }

  template <typename Predicate>
  void unmap_if(Predicate unwanted) {
    std::erase_if(blocks_, [&](const Mapping& block) {
      if (!unwanted(block)) return false;
      unmap(block);
      bytes_ -= block.bytes;
      return true;
    });
  }

  std::mutex mutex_;
  std::vector<Mapping> blocks_;
  std::int64_t bytes_ = 0;
};

SpareBlocks& spare_blocks() {
  // Never destroyed, since static tensors may be freed later.
  static SpareBlocks& blocks = *new SpareBlocks;
  return blocks;
}

Allocation try_allocate(std::int64_t bytes) {
  if (bytes < kLargeBlock) return {::operator new(bytes, kAlignment, std::nothrow), {bytes}};
  if (bytes <= kMaxSpareBytes) {
    if (const auto spare = spare_blocks().take(bytes)) return {spare->data, {spare->bytes}};
  }
  if (bytes >= kCheckedBlock && bytes > os::free_memory()) return nullptr;
  bytes = round_up(bytes, kLargeBlock);
  return {os::map_pages(bytes), {bytes}};
}

}  // namespace

void Deallocate::operator()(void* data) const noexcept {
  if (bytes < kLargeBlock) return ::operator delete(data, kAlignment);
  spare_blocks().give({data, bytes});
}

Allocation allocate(std::int64_t bytes) {
  if (Allocation memory = try_allocate(bytes)) return memory;
  spare_blocks().clear();
  if (Allocation memory = try_allocate(bytes)) return memory;
  fail(
      "cpu: out of memory: cannot allocate {} with {} free; use a smaller model, context or batch, "
      "or close other programs",
      format_bytes(bytes), format_bytes(os::free_memory()));
}

std::shared_ptr<void> allocate_shared(std::int64_t bytes) {
  if (bytes > kTinyBlock) return allocate(bytes);
  // One plain allocation holds the count too, and takes a fraction of an aligned one's time.
  constexpr auto kSlack = static_cast<std::size_t>(kAlignment);
  auto block = std::make_shared_for_overwrite<std::array<std::byte, kTinyBlock + kSlack>>();
  std::byte* const start =
      block->data() + -reinterpret_cast<std::uintptr_t>(block->data()) % kSlack;
  return {std::move(block), start};
}

Allocation allocate_in_huge_pages(std::int64_t bytes) {
  Allocation memory = allocate(bytes);
  os::prefer_huge_pages(memory.get(), bytes);
  return memory;
}

}  // namespace wick::cpu
