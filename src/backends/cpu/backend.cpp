#include <cstring>

#include "backends/cpu/cpu.h"
#include "backends/cpu/memory.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/strips.h"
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
  bool supports(DType /*dtype*/) const override { return true; }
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
  void synchronize() override {}
  /// The threads' stacks take address space.
  void warm_up() override {
    thread_pool().run(2, [](std::int64_t) {});
  }
  double measure_bandwidth() override { return cpu::measure_bandwidth(); }

  Tensor pack(const Tensor& weight) override {
    if (is_quantized(weight.dtype())) return cpu::pack(weight);
    return weight.dim() == 2 ? pack_strips(weight) : Tensor();
  }
  Tensor send_unpacked(const Tensor& packed, Device target) override {
    return cpu::send_unpacked(packed, target);
  }
  bool packs_float_matrices() const override { return true; }
  std::int64_t expert_bytes(const Tensor& experts) const override {
    return packed_matrix_bytes(experts);
  }

#define WICK_FORWARD(name, Args) \
  auto name(const Args& args) -> decltype(cpu::name(args)) override { return cpu::name(args); }
  WICK_PRIMITIVE_KERNELS(WICK_FORWARD)
  WICK_FUSED_KERNELS(WICK_FORWARD)
#undef WICK_FORWARD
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
