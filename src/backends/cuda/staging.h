#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda/api/driver.h"
#include "core/backend.h"

namespace wick::cuda {

/// Copies between the host and a GPU through pinned buffers, so that the host need not wait.
class Staging {
 public:
  Staging(driver::Context context, driver::Stream stream) : context_(context), stream_(stream) {}

  /// Large copies use several threads: one alone cannot fault in a mapped file as fast as the bus
  /// takes it.
  void upload(const void* source, void* target, std::int64_t bytes);
  PendingDownload download_later(const void* source, std::int64_t bytes);

 private:
  class PinnedBuffer;

  struct Slot {
    std::mutex mutex;
    std::shared_ptr<PinnedBuffer> buffer;
  };

  void upload_chunk(const std::byte* source, std::byte* target, std::int64_t bytes);

  driver::Context context_;
  driver::Stream stream_;
  std::array<Slot, 24> upload_slots_;
  std::atomic<std::size_t> next_slot_ = 0;
  /// A buffer is idle when only this list holds it.
  std::vector<std::shared_ptr<PinnedBuffer>> download_buffers_;
};

}  // namespace wick::cuda
