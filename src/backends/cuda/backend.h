#pragma once

#include <mutex>

#include "backends/cuda/context.h"
#include "backends/cuda/launch/launchers.h"
#include "core/backend.h"
#include "core/interrupt.h"

namespace wick::cuda {

/// Hands each call, under a lock, to the context or to a launcher in launch/.
class CudaBackend final : public Backend, private Streams {
 public:
  CudaBackend(std::string name, std::unique_ptr<Gpu> gpu)
      : name_(std::move(name)), description_(gpu->description()), context_(std::move(gpu)) {}

  /// The context, locked for as long as this lives.
  class Locked {
   public:
    Locked(std::recursive_mutex& mutex, Context& context)
        : lock_(lock_device(mutex), std::adopt_lock), context_(context) {}
    Context* operator->() const { return &context_; }
    Context& operator*() const { return context_; }

   private:
    std::lock_guard<std::recursive_mutex> lock_;
    Context& context_;
  };

  Locked context() { return {mutex_, context_}; }

  std::string name() const override { return name_; }
  std::string description() const override { return description_; }
  bool supports(DType /*dtype*/) const override { return true; }
  DType compute_dtype(DType stored) const override;

  std::shared_ptr<void> allocate(std::int64_t bytes) override { return context()->allocate(bytes); }
  std::int64_t free_memory() override { return context()->free_memory(); }
  void upload(const void* source, void* target, std::int64_t bytes) override {
    context()->gpu().upload(source, target, bytes);
  }
  void download(const void* source, void* target, std::int64_t bytes) override {
    context()->gpu().download(source, target, bytes);
  }
  PendingDownload download_later(const void* source, std::int64_t bytes) override {
    return context()->gpu().download_later(source, bytes);
  }
  void synchronize() override { context()->gpu().synchronize(); }
  double measure_bandwidth() override;

  Tensor pack(const Tensor& weight) override { return launch::pack(*context(), weight, device()); }
  std::int64_t expert_bytes(const Tensor& experts) const override {
    return launch::packed_matrix_bytes(experts);
  }

  bool has_graphs() const override { return true; }
  std::function<void()> capture(std::function<void()> step) override;
  void prepare(const std::function<void()>& work) override { context()->prepare(work); }
  bool is_preparing() override { return context()->is_preparing(); }

  Streams* streams() override { return this; }
  void on_stream(void* stream, const std::function<void()>& work) override {
    context()->on_stream(stream, work);
  }
  bool run_user_kernel(const UserKernelArgs& args) override {
    launch::run_user_kernel(*context(), args);
    return true;
  }

#define WICK_FORWARD(name, Args)                                                     \
  auto name(const Args& args) -> decltype(launch::name(*context(), args)) override { \
    return launch::name(*context(), args);                                           \
  }
  WICK_PRIMITIVE_KERNELS(WICK_FORWARD)
  WICK_FUSED_KERNELS(WICK_FORWARD)
#undef WICK_FORWARD

 private:
  void* own_stream() override { return context()->gpu().stream(); }
  void order_streams(void* earlier, void* later) override {
    context()->gpu().order_streams(earlier, later);
  }
  void drain_stream() override { context()->gpu().drain(); }
  void synchronize_all_streams() override { context()->gpu().synchronize_all_streams(); }

  std::string name_;
  std::string description_;
  std::recursive_mutex mutex_;
  Context context_;
};

}  // namespace wick::cuda
