#include "backends/cuda/backend.h"

#include <algorithm>
#include <chrono>

#include "backends/cuda/launch/launchers.h"

namespace wick::cuda {

DType CudaBackend::compute_dtype(DType stored) const {
  // Turing's tensor cores know only f16.
  return stored == DType::bf16 && !context_.target().has_bf16() ? DType::f16 : stored;
}

std::shared_ptr<void> CudaBackend::allocate(std::int64_t bytes) {
  return context()->allocate(bytes);
}

std::int64_t CudaBackend::free_memory() { return context()->free_memory(); }

void CudaBackend::upload(const void* source, void* target, std::int64_t bytes) {
  context()->gpu().upload(source, target, bytes);
}

void CudaBackend::download(const void* source, void* target, std::int64_t bytes) {
  context()->gpu().download(source, target, bytes);
}

PendingDownload CudaBackend::download_later(const void* source, std::int64_t bytes) {
  return context()->gpu().download_later(source, bytes);
}

void CudaBackend::synchronize() { context()->gpu().synchronize(); }

double CudaBackend::measure_bandwidth() {
  constexpr int kRounds = 5;
  constexpr int kCopies = 8;
  const Locked locked = context();
  const std::int64_t floats = std::min(std::int64_t{1} << 29, locked->free_memory() / 16);
  const Tensor source = Tensor::empty({floats}, DType::f32, device());
  const Tensor target = Tensor::empty({floats}, DType::f32, device());
  fill_normal(0, 1, source);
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

void CudaBackend::prepare(const std::function<void()>& work) { context()->prepare(work); }

void CudaBackend::on_stream(void* stream, const std::function<void()>& work) {
  context()->on_stream(stream, work);
}

bool CudaBackend::run_user_kernel(const UserKernelArgs& args) {
  launch::run_user_kernel(*context(), args);
  return true;
}

void CudaBackend::copy(const Tensor& x, const Tensor& out) { launch::copy(*context(), x, out); }

void CudaBackend::fill(Scalar start, std::int64_t step, const Tensor& out) {
  launch::fill(*context(), start, step, out);
}

void CudaBackend::fill_normal(std::uint64_t seed, float deviation, const Tensor& out) {
  launch::fill_normal(*context(), seed, deviation, out);
}

void CudaBackend::fill_uniform(std::uint64_t seed, const Tensor& out) {
  launch::fill_uniform(*context(), seed, out);
}

void CudaBackend::unary(UnaryOp op, const Tensor& x, const Tensor& out) {
  launch::unary(*context(), op, x, out);
}

void CudaBackend::binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) {
  launch::binary(*context(), op, a, b, out);
}

void CudaBackend::where(const Tensor& condition, const Tensor& a, const Tensor& b,
                        const Tensor& out) {
  launch::where(*context(), condition, a, b, out);
}

void CudaBackend::reduce(ReduceOp op, const Tensor& x, const Tensor& out) {
  launch::reduce(*context(), op, x, out);
}

void CudaBackend::cumsum(const Tensor& x, const Tensor& out) { launch::cumsum(*context(), x, out); }

void CudaBackend::argsort(const Tensor& x, bool descending, const Tensor& indices) {
  launch::argsort(*context(), x, descending, indices);
}

void CudaBackend::gather(const IndexedArgs& args) { launch::gather(*context(), args); }

void CudaBackend::scatter(const IndexedArgs& args, bool add) {
  launch::scatter(*context(), args, add);
}

void CudaBackend::softmax(const Tensor& x, bool log, const Tensor& out) {
  launch::softmax(*context(), x, log, out);
}

void CudaBackend::norm(const Tensor& x, const Norm& norm, const Tensor& out) {
  launch::norm(*context(), x, norm, out);
}

void CudaBackend::norm_backward(const NormBackwardArgs& args) {
  launch::norm_backward(*context(), args);
}

void CudaBackend::cross_entropy(const CrossEntropyArgs& args) {
  launch::cross_entropy(*context(), args);
}

void CudaBackend::adamw(const AdamWArgs& args) { launch::adamw(*context(), args); }

void CudaBackend::index_select(const Tensor& x, const Tensor& index, const Tensor& out) {
  launch::index_select(*context(), x, index, out);
}

void CudaBackend::matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  launch::matmul(*context(), a, b, out);
}

void CudaBackend::linear(const LinearArgs& args) { launch::linear(*context(), args); }

void CudaBackend::group_norm(const GroupNormArgs& args) { launch::group_norm(*context(), args); }

void CudaBackend::convolve(const ConvolutionArgs& args) { launch::convolve(*context(), args); }

void CudaBackend::pool(const PoolArgs& args) { launch::pool(*context(), args); }

Tensor CudaBackend::pack(const Tensor& weight) {
  return launch::pack(*context(), weight, device());
}

std::int64_t CudaBackend::expert_bytes(const Tensor& experts) const {
  return launch::packed_matrix_bytes(experts);
}

void CudaBackend::experts(const ExpertsArgs& args) { launch::experts(*context(), args); }

void CudaBackend::rotate_and_cache(const RotaryArgs& args) {
  launch::rotate_and_cache(*context(), args);
}

bool CudaBackend::decode_attention(const DecodeAttentionArgs& args) {
  return launch::try_decode_attention(*context(), args);
}

void CudaBackend::attention(const AttentionArgs& args) { launch::attention(*context(), args); }

void CudaBackend::attention_backward(const AttentionBackwardArgs& args) {
  launch::attention_backward(*context(), args);
}

void CudaBackend::sample(const SampleArgs& args) { launch::sample(*context(), args); }

}  // namespace wick::cuda
