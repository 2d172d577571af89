#include "backends/cuda/memory_pool.h"

#include "core/arithmetic.h"
#include "core/environment.h"

namespace wick::cuda {
namespace {

constexpr std::int64_t kBlockBytes = 512;
constexpr std::int64_t kLargestSmallBlock = std::int64_t{1} << 20;
/// The driver's own granularity.
constexpr std::int64_t kSegmentBytes = std::int64_t{2} << 20;

}  // namespace

MemoryPool::MemoryPool(Gpu& gpu) : gpu_(gpu), exact_(env_flag("WICK_CUDA_EXACT_MEMORY")) {}

MemoryPool::~MemoryPool() { trim(); }

std::shared_ptr<void> MemoryPool::allocate(std::int64_t bytes) {
  const std::int64_t size = round_up(std::max<std::int64_t>(bytes, 1), exact_ ? 1 : kBlockBytes);
  const bool small = size <= kLargestSmallBlock;
  std::unique_lock lock(mutex_);
  auto block = take_free_block(size, small);
  if (block == blocks_.end()) block = add_segment(size, small);
  if (block == blocks_.end()) return nullptr;

  std::byte* address = block->first;
  if (const std::int64_t rest = block->second.size - size; rest > 0) {
    block->second.size = size;
    const Block remainder{rest, block->second.segment, small, false};
    set_free(blocks_.emplace(address + size, remainder).first, true);
  }
  lock.unlock();
  return {address, [pool = shared_from_this()](std::byte* freed) { pool->release(freed); }};
}

void MemoryPool::trim() {
  const std::lock_guard lock(mutex_);
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto next = std::next(block);
    const bool is_last = next == blocks_.end() || next->second.segment != block->second.segment;
    if (block->second.free && block->first == block->second.segment && is_last) {
      set_free(block, false);
      gpu_.free(block->first);
      blocks_.erase(block);
    }
    block = next;
  }
}

MemoryPool::Blocks::iterator MemoryPool::take_free_block(std::int64_t size, bool small) {
  const auto best = free_lists_[small].lower_bound({size, nullptr});
  if (best == free_lists_[small].end() || (exact_ && best->first != size)) return blocks_.end();
  const auto block = blocks_.find(best->second);
  set_free(block, false);
  return block;
}

MemoryPool::Blocks::iterator MemoryPool::add_segment(std::int64_t size, bool small) {
  const std::int64_t bytes = exact_ ? size : round_up(size, kSegmentBytes);
  std::byte* segment = gpu_.allocate(bytes);
  if (segment == nullptr) return blocks_.end();
  return blocks_.emplace(segment, Block{bytes, segment, small, false}).first;
}

void MemoryPool::set_free(Blocks::iterator block, bool free) {
  FreeList& list = free_lists_[block->second.small];
  block->second.free = free;
  if (free) {
    list.emplace(block->second.size, block->first);
  } else {
    list.erase({block->second.size, block->first});
  }
}

void MemoryPool::release(std::byte* address) {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(address);
  const auto can_merge = [&](Blocks::iterator other) {
    return other->second.free && other->second.segment == block->second.segment;
  };
  if (const auto next = std::next(block); next != blocks_.end() && can_merge(next)) {
    set_free(next, false);
    block->second.size += next->second.size;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && can_merge(std::prev(block))) {
    const auto previous = std::prev(block);
    set_free(previous, false);
    previous->second.size += block->second.size;
    blocks_.erase(block);
    block = previous;
  }
  set_free(block, true);
}

}  // namespace wick::cuda
