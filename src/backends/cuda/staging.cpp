#include "backends/cuda/staging.h"

#include <cstring>

#include "backends/cuda/parallel.h"
#include "core/arithmetic.h"

namespace wick::cuda {
namespace {

constexpr std::int64_t kChunkBytes = std::int64_t{2} << 20;
constexpr std::int64_t kPageBytes = 4096;
constexpr int kUploadThreads = 8;

using driver::api;
using driver::check;

}  // namespace

/// Pinned memory, and an event that tells when the GPU is done with it.
class Staging::PinnedBuffer {
 public:
  explicit PinnedBuffer(std::int64_t size) : size_(size) {
    void* memory = nullptr;
    check(api().pinned_allocate(&memory, size, 0), "allocate pinned host memory");
    memory_.reset(static_cast<std::byte*>(memory));
    driver::Event event = nullptr;
    check(api().event_create(&event, driver::kEventDisableTiming), "create an event");
    event_.reset(event);
  }

  std::int64_t size() const { return size_; }
  std::byte* data() const { return memory_.get(); }
  void mark_busy(driver::Stream stream) { check(api().event_record(event_.get(), stream), "copy"); }
  void wait() const { check(api().event_synchronize(event_.get()), "finish the queued work"); }

 private:
  struct Deleter {
    void operator()(std::byte* memory) const { api().pinned_free(memory); }
    void operator()(driver::Event event) const { api().event_destroy(event); }
  };

  std::int64_t size_;
  std::unique_ptr<std::byte, Deleter> memory_;
  std::unique_ptr<driver::EventHandle, Deleter> event_;
};

void Staging::upload(const void* source, void* target, std::int64_t bytes) {
  // All at once, because pinning memory stalls the queue, and a decode loop must not meet that.
  if (!upload_slots_.back().buffer) {
    const driver::ContextScope scope(context_);
    for (Slot& slot : upload_slots_) slot.buffer = std::make_shared<PinnedBuffer>(kChunkBytes);
  }
  run_in_parallel(ceil_div(bytes, kChunkBytes), kUploadThreads, [&](std::int64_t chunk) {
    const std::int64_t offset = chunk * kChunkBytes;
    upload_chunk(static_cast<const std::byte*>(source) + offset,
                 static_cast<std::byte*>(target) + offset, std::min(kChunkBytes, bytes - offset));
  });
}

void Staging::upload_chunk(const std::byte* source, std::byte* target, std::int64_t bytes) {
  const driver::ContextScope scope(context_);
  Slot& slot = upload_slots_[next_slot_++ % upload_slots_.size()];
  const std::lock_guard lock(slot.mutex);
  slot.buffer->wait();
  std::memcpy(slot.buffer->data(), source, bytes);
  check(api().copy_to_device(target, slot.buffer->data(), bytes, stream_), "copy to the GPU");
  slot.buffer->mark_busy(stream_);
}

PendingDownload Staging::download_later(const void* source, std::int64_t bytes) {
  const driver::ContextScope scope(context_);
  auto idle = std::ranges::find_if(download_buffers_, [&](const auto& buffer) {
    return buffer.use_count() == 1 && buffer->size() >= bytes;
  });
  if (idle == download_buffers_.end()) {
    idle = download_buffers_.insert(
        idle, std::make_shared<PinnedBuffer>(round_up(bytes + 1, kPageBytes)));
  }
  const std::shared_ptr<PinnedBuffer>& buffer = *idle;
  check(api().copy_to_host(buffer->data(), source, bytes, stream_), "copy from the GPU");
  buffer->mark_busy(stream_);
  return [buffer, bytes, context = context_] {
    const driver::ContextScope waiting(context);
    buffer->wait();
    return std::span<const std::byte>(buffer->data(), bytes);
  };
}

}  // namespace wick::cuda
