#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "backends/cuda/gpu.h"
#include "core/arithmetic.h"
#include "core/fail.h"

namespace wick::cuda {
namespace {

class DryRunGpu final : public Gpu {
 public:
  explicit DryRunGpu(const Target& target) : target_(target) {}

  const Target& target() const override { return target_; }
  std::string description() const override { return "dry run for " + target_.name(); }

  std::byte* allocate(std::int64_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (bytes > free_bytes_) return nullptr;
    const std::uintptr_t address = next_address_;
    next_address_ += round_up(bytes + 1, kAlignment);
    free_bytes_ -= bytes;
    sizes_[address] = bytes;
    return reinterpret_cast<std::byte*>(address);
  }

  void free(std::byte* memory) override {
    const std::lock_guard lock(mutex_);
    free_bytes_ += sizes_.extract(reinterpret_cast<std::uintptr_t>(memory)).mapped();
  }

  std::int64_t free_memory() override {
    const std::lock_guard lock(mutex_);
    return free_bytes_;
  }

  void upload(const void* /*source*/, void* target, std::int64_t bytes) override {
    check_range(target, bytes);
  }

  void download(const void* source, void* target, std::int64_t bytes) override {
    check_range(source, bytes);
    std::memset(target, 0, bytes);
  }

  PendingDownload download_later(const void* source, std::int64_t bytes) override {
    check_range(source, bytes);
    return [zeros = std::vector<std::byte>(bytes)] { return std::span<const std::byte>(zeros); };
  }

  void copy(const void* source, void* target, std::int64_t bytes) override {
    check_range(source, bytes);
    check_range(target, bytes);
  }

  void synchronize() override {}
  IndexFault* index_fault() override { return nullptr; }
  Function load(const KernelImage& /*image*/, const std::string& /*symbol*/) override { return {}; }
  void launch(Function /*function*/, const Launch& /*launch*/, const void* /*params*/) override {}

  std::function<void()> record(const std::function<void()>& work) override {
    work();
    return [] {};
  }

  TensorMap tensor_map(const TensorBoxes& boxes) override {
    const auto is_stride = [](std::int64_t bytes) {
      return bytes % 16 == 0 && bytes > 0 && bytes >> 40 == 0;
    };
    const auto is_extent = [](std::int64_t size) { return size >= 1 && size <= 256; };
    if (reinterpret_cast<std::uintptr_t>(boxes.data) % 16 != 0 ||
        std::ranges::min(boxes.sizes) < 1 || !std::ranges::all_of(boxes.strides, is_stride) ||
        !std::ranges::all_of(boxes.box, is_extent)) {
      fail("cuda: TMA cannot copy boxes of {} from {} with strides of {} bytes", Shape(boxes.box),
           Shape(boxes.sizes), Shape(boxes.strides));
    }
    return {};
  }

  void* stream() override { return nullptr; }
  void call_library(const std::function<void(void*)>& /*work*/) override {}
  void order_streams(void* /*earlier*/, void* /*later*/) override {}
  void drain() override {}
  void synchronize_all_streams() override {}

  void on_stream(void* /*stream*/, const std::function<void()>& work) override { work(); }

  std::shared_ptr<void> allocate_on_stream(std::int64_t bytes) override {
    std::byte* memory = allocate(bytes);
    if (memory == nullptr) return nullptr;
    return {memory, [this](std::byte* freed) { free(freed); }};
  }

  bool has_blas() override { return true; }
  bool multiply(const Product& /*product*/) override { return true; }

  std::optional<std::int64_t> convolution_workspace(const ConvolutionArgs& /*args*/) override {
    return 0;
  }
  void convolve(const ConvolutionArgs& /*args*/, void* /*workspace*/) override {}

 private:
  static constexpr std::int64_t kAlignment = 512;

  void check_range(const void* start, std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const auto after = sizes_.upper_bound(address);
    if (after == sizes_.begin() ||
        address + bytes > std::prev(after)->first + std::prev(after)->second) {
      fail("cuda: a copy of {} bytes leaves the GPU's memory", bytes);
    }
  }

  Target target_;
  std::mutex mutex_;
  /// Beyond any process's address space, so that the host faults if it touches one.
  std::uintptr_t next_address_ = std::uintptr_t{1} << 60;
  std::int64_t free_bytes_ = std::int64_t{1} << 44;
  std::map<std::uintptr_t, std::int64_t> sizes_;
};

}  // namespace

std::unique_ptr<Gpu> make_dry_run_gpu(const Target& target) {
  return std::make_unique<DryRunGpu>(target);
}

}  // namespace wick::cuda
