#include <charconv>

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "core/fail.h"
#include "wick/device.h"

namespace wick {
namespace {

Device best_device() {
  if (!cuda::gpu_present()) return Device::cpu();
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

void set_num_threads(int count) {
  constexpr int kMaxThreads = 1024;
  if (count < 0 || count > kMaxThreads) {
    fail("set_num_threads: expected 0 to {} threads, but got {}", kMaxThreads, count);
  }
  cpu::set_thread_count(count);
}

int get_num_threads() { return cpu::thread_count(); }

}  // namespace wick
