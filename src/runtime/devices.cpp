#include "runtime/devices.h"

#include <atomic>
#include <charconv>
#include <cstring>

#include "backends/cpu/cpu.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cuda/cuda.h"
#include "core/fail.h"

namespace wick {
namespace {

Device best_device() {
  if (!has_gpu()) return Device::cpu();
  try {
    return Device::cuda();
  } catch (const Error& error) {
    warn("using the CPU, because the GPU cannot be used: {}", error.what());
    return Device::cpu();
  }
}

}  // namespace

Device Device::cpu() { return cpu::backend().device(); }

Device Device::cuda(int index) { return cuda::open_gpu(index).device(); }

Device Device::open(std::string_view name) {
  if (name == "auto") return best_device();
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int index = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (error == std::errc() && stop == end && index >= 0) return cuda(index);
  }
  fail("device: expected auto, cpu, cuda or cuda:N, but got {}", quote(name));
}

bool has_gpu() { return cuda::gpu_present(); }
int gpu_count() { return cuda::gpu_count(); }
std::int64_t cudnn_calls(Device device) { return cuda::cudnn_calls(Backend::of(device)); }

void in_parallel(std::int64_t count, std::int64_t work,
                 const std::function<void(std::int64_t, std::int64_t)>& body) {
  cpu::parallel_for(count, work, body);
}

bool are_equal(std::span<const std::byte> a, std::span<const std::byte> b) {
  if (a.size() != b.size() || a.empty()) return a.size() == b.size();
  std::atomic<bool> same = true;
  cpu::parallel_for(std::ssize(a), 1, [&](std::int64_t begin, std::int64_t end) {
    if (same && std::memcmp(a.data() + begin, b.data() + begin, end - begin) != 0) same = false;
  });
  return same;
}

void set_num_threads(int count) {
  constexpr int kMaxThreads = 1024;
  if (count < 0 || count > kMaxThreads) {
    fail("set_num_threads: expected 0 to {} threads, but got {}", kMaxThreads, count);
  }
  cpu::set_thread_count(count);
}

int get_num_threads() { return cpu::thread_count(); }

}  // namespace wick
