#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "backends/cuda/gpu.h"

namespace wick::cuda {

/// Keeps GPU memory for reuse, since the driver's own calls take long and stall the queue.
///
/// Segments come from the driver; blocks are cut from them by best fit and merge again when freed.
/// A freed block can be handed out at once, because all work on it is queued on one stream.
/// With WICK_CUDA_EXACT_MEMORY=1, each block is a segment of its own exact size, so that
/// compute-sanitizer sees every overrun.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  explicit MemoryPool(Gpu& gpu);
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  /// Null if the GPU has too little memory. The block keeps the pool alive.
  std::shared_ptr<void> allocate(std::int64_t bytes);
  /// Gives the segments that are wholly free back to the driver.
  void trim();

 private:
  struct Block {
    std::int64_t size;
    std::byte* segment;
    /// Small blocks have their own segments, so that a long-lived one pins no large segment.
    bool small;
    bool free;
  };
  using Blocks = std::map<std::byte*, Block>;
  using FreeList = std::set<std::pair<std::int64_t, std::byte*>>;

  Blocks::iterator take_free_block(std::int64_t size, bool small);
  Blocks::iterator add_segment(std::int64_t size, bool small);
  void set_free(Blocks::iterator block, bool free);
  void release(std::byte* address);

  Gpu& gpu_;
  bool exact_;
  std::mutex mutex_;
  Blocks blocks_;
  /// For large blocks and for small ones.
  std::array<FreeList, 2> free_lists_;
};

}  // namespace wick::cuda
