#include <cstring>

#include "backends/cpu/cpu.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"
#include "core/os/pages.h"
#include "core/os/system.h"

namespace wick::cpu {
namespace {

void copy_bytes(const void* source, void* target, Index bytes) {
  parallel_for(bytes, 1, [&](Index begin, Index end) {
    if (begin == end) return;
    std::memcpy(static_cast<std::byte*>(target) + begin,
                static_cast<const std::byte*>(source) + begin, end - begin);
  });
}

/// Every kernel has finished when its call returns.
class CpuBackend final : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::string description() const override { return os::processor_name(); }
  bool is_host() const override { return true; }
  DType compute_dtype(DType /*stored*/) const override { return DType::f32; }
  DType weight_dtype(DType stored, DType compute) const override {
    return compute == DType::f32 ? stored : compute;
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override { return allocate_shared(bytes); }
  std::int64_t free_memory() override { return os::free_memory(); }
  void upload(const void* source, void* target, std::int64_t bytes) override {
    copy_bytes(source, target, bytes);
  }
  void download(const void* source, void* target, std::int64_t bytes) override {
    copy_bytes(source, target, bytes);
  }
  PendingDownload download_later(const void* source, std::int64_t bytes) override {
    const auto* first = static_cast<const std::byte*>(source);
    return [saved = std::vector(first, first + bytes)] { return std::span(saved); };
  }
  void synchronize() override {}
  double measure_bandwidth() override { return cpu::measure_bandwidth(); }

  void copy(const Tensor& x, const Tensor& out) override { cpu::copy(x, out); }
  void fill(Scalar start, std::int64_t step, const Tensor& out) override {
    cpu::fill(start, step, out);
  }
  void fill_normal(std::uint64_t seed, float deviation, const Tensor& out) override {
    cpu::fill_normal(seed, deviation, out);
  }
  void fill_uniform(std::uint64_t seed, const Tensor& out) override {
    cpu::fill_uniform(seed, out);
  }
  void unary(UnaryOp op, const Tensor& x, const Tensor& out) override { cpu::unary(op, x, out); }
  void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) override {
    cpu::binary(op, a, b, out);
  }
  void where(const Tensor& condition, const Tensor& a, const Tensor& b,
             const Tensor& out) override {
    cpu::where(condition, a, b, out);
  }
  void reduce(ReduceOp op, const Tensor& x, const Tensor& out) override { cpu::reduce(op, x, out); }
  void cumsum(const Tensor& x, const Tensor& out) override { cpu::cumsum(x, out); }
  void argsort(const Tensor& x, bool descending, const Tensor& indices) override {
    cpu::argsort(x, descending, indices);
  }
  void gather(const IndexedArgs& args) override { cpu::gather(args); }
  void scatter(const IndexedArgs& args, bool add) override { cpu::scatter(args, add); }
  void softmax(const Tensor& x, bool log, const Tensor& out) override { cpu::softmax(x, log, out); }
  void norm(const Tensor& x, const Norm& norm, const Tensor& out) override {
    cpu::norm(x, norm, out);
  }
  void norm_backward(const NormBackwardArgs& args) override { cpu::norm_backward(args); }
  void group_norm(const GroupNormArgs& args) override { cpu::group_norm(args); }
  void cross_entropy(const CrossEntropyArgs& args) override { cpu::cross_entropy(args); }
  void adamw(const AdamWArgs& args) override { cpu::adamw(args); }
  void index_select(const Tensor& x, const Tensor& index, const Tensor& out) override {
    cpu::index_select(x, index, out);
  }
  void matmul(const Tensor& a, const Tensor& b, const Tensor& out) override {
    cpu::matmul(a, b, out);
  }
  void linear(const LinearArgs& args) override { cpu::linear(args); }
  void convolve(const ConvolutionArgs& args) override { cpu::convolve(args); }
  void pool(const PoolArgs& args) override { cpu::pool(args); }
  Tensor pack(const Tensor& weight) override { return cpu::pack(weight); }
  std::int64_t expert_bytes(const Tensor& experts) const override {
    return packed_matrix_bytes(experts);
  }
  void experts(const ExpertsArgs& args) override { cpu::experts(args); }
  void rotate_and_cache(const RotaryArgs& args) override { cpu::rotate_and_cache(args); }
  void attention(const AttentionArgs& args) override { cpu::attention(args); }
  void attention_backward(const AttentionBackwardArgs& args) override {
    cpu::attention_backward(args);
  }
  void sample(const SampleArgs& args) override { cpu::sample(args); }
};

}  // namespace

Backend& backend() {
  // Never destroyed, since static tensors may outlive it.
  static Backend& instance = *new CpuBackend;
  return instance;
}

void set_thread_count(int count) { thread_pool().resize(count == 0 ? os::usable_cores() : count); }

int thread_count() { return thread_pool().size(); }

Report report() {
  Report result{.name = os::processor_name(),
                .instruction_set = std::string(kernels().name),
                .threads = thread_count()};
  for (const Kernels* table : supported_kernels()) result.supported.emplace_back(table->name);
  return result;
}

}  // namespace wick::cpu
