#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernel_set.h"
#include "backends/cuda/memory_pool.h"

namespace wick::cuda {

/// What launchers work with: one GPU with its memory and its kernels. One thread at a time.
class Context {
 public:
  explicit Context(std::unique_ptr<Gpu> gpu);

  const Target& target() const { return gpu_->target(); }
  KernelSet& kernels() { return kernels_; }
  /// For copies and waits, which a graph cannot hold: throws while one is recorded, and on a
  /// caller's stream.
  Gpu& gpu();
  bool is_recording() const { return graph_pool_ != nullptr; }

  /// Throws if the GPU has too little memory.
  std::shared_ptr<void> allocate(std::int64_t bytes);
  std::int64_t free_memory();

  /// Checks the launch against the target's limits, and queues it.
  template <typename Params>
  void launch(const Kernel& kernel, const Launch& shape, const Params& params) {
    launch(kernels_.entry(kernel, sizeof(Params)), shape, &params);
  }

  /// Tells `prepare` of a kernel that only some sizes launch.
  template <typename Params>
  void expect(const Kernel& kernel) {
    if (preparing_) kernels_.entry(kernel, sizeof(Params));
  }

  /// Whether a kernel that has a portable stand-in compiles. If it does not, this warns once.
  template <typename Params>
  bool compiles(const Kernel& kernel) {
    return compiles(kernels_.entry(kernel, sizeof(Params)));
  }

  IndexFault* index_fault() { return gpu_->index_fault(); }
  TensorMap tensor_map(const TensorBoxes& boxes) { return gpu_->tensor_map(boxes); }

  /// Queues a product on cuBLASLt. False if that is missing or cannot do it on the target.
  bool multiply(const Product& product);
  /// The same for a convolution, less its bias, on cuDNN, which may also be turned off.
  bool convolve(const ConvolutionArgs& args);
  std::int64_t cudnn_calls() const { return cudnn_calls_; }
  /// Lets NCCL queue its work, as a launch would.
  void call_library(const std::function<void(void* stream)>& work) {
    if (!preparing_) gpu_->call_library(work);
  }

  // As in Backend.
  std::function<void()> capture(const std::function<void()>& step);
  void prepare(const std::function<void()>& work);
  bool is_preparing() const { return preparing_; }
  void on_stream(void* stream, const std::function<void()>& work);

 private:
  void launch(KernelSet::Entry& entry, const Launch& shape, const void* params);
  bool compiles(KernelSet::Entry& entry);

  std::unique_ptr<Gpu> gpu_;
  KernelSet kernels_;
  std::shared_ptr<MemoryPool> pool_;
  /// The temporaries of all graphs, which own it together, since they run one at a time.
  std::weak_ptr<MemoryPool> graph_memory_;
  /// The same, while a graph is recorded.
  std::shared_ptr<MemoryPool> graph_pool_;
  bool preparing_ = false;
  bool on_other_stream_ = false;
  std::int64_t cudnn_calls_ = 0;
};

}  // namespace wick::cuda
