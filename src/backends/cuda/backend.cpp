#include "backends/cuda/backend.h"

#include <algorithm>
#include <chrono>

namespace wick::cuda {

DType CudaBackend::compute_dtype(DType stored) const {
  // Turing's tensor cores know only f16.
  return stored == DType::bf16 && !context_.target().has_bf16() ? DType::f16 : stored;
}

double CudaBackend::measure_bandwidth() {
  constexpr int kRounds = 5;
  constexpr int kCopies = 8;
  const Locked locked = context();
  const std::int64_t floats = std::min(std::int64_t{1} << 29, locked->free_memory() / 16);
  const Tensor source = Tensor::empty({floats}, DType::f32, device());
  const Tensor target = Tensor::empty({floats}, DType::f32, device());
  fill_normal({0, 1, source});
  const std::int64_t bytes = floats * size_of(DType::f32);
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCopies; ++i) locked->gpu().copy(source.data(), target.data(), bytes);
    synchronize();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kCopies * static_cast<double>(bytes) / seconds.count());
  }
  return best;
}

std::function<void()> CudaBackend::capture(std::function<void()> step) {
  return [this, replay = context()->capture(step)] {
    const Locked locked = context();
    replay();
  };
}

}  // namespace wick::cuda
