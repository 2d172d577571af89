#include "backends/cuda/context.h"

#include <limits>
#include <utility>

#include "backends/cuda/override.h"
#include "core/environment.h"
#include "core/fail.h"

namespace wick::cuda {
namespace {

void check_limits(const KernelSet::Entry& entry, const Launch& shape, const Target& target) {
  const auto require = [&](const char* what, std::int64_t value, std::int64_t low,
                           std::int64_t high) {
    if (value < low || value > high) {
      fail("cuda: cannot launch {} on {} with {} {}: the range is {} to {}", entry.job.name,
           target.name(), value, what, low, high);
    }
  };
  require("blocks along x", shape.grid[0], 1, std::numeric_limits<std::int32_t>::max());
  require("blocks along y", shape.grid[1], 1, 65535);
  require("blocks along z", shape.grid[2], 1, 65535);
  require("blocks to a cluster", shape.cluster, 1, target.has_clusters() ? 8 : 1);
  require("blocks beyond the last cluster", shape.grid[0] % shape.cluster, 0, 0);
  require("threads", shape.threads, 1, std::min(entry.max_threads, 1024));
  require("bytes of shared memory", shape.shared_bytes + entry.static_shared_bytes, 0,
          target.shared_bytes);
}

}  // namespace

Context::Context(std::unique_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)), kernels_(*gpu_), pool_(std::make_shared<MemoryPool>(*gpu_)) {}

Gpu& Context::gpu() {
  if (graph_pool_) fail("capture: a captured step cannot copy to or from the host, or wait");
  if (on_other_stream_)
    fail("cuda: work on a caller's stream cannot copy to or from the host, or wait");
  return *gpu_;
}

std::shared_ptr<void> Context::allocate(std::int64_t bytes) {
  const auto attempt = [&] {
    if (on_other_stream_) return gpu_->allocate_on_stream(bytes);
    return (graph_pool_ ? graph_pool_ : pool_)->allocate(bytes);
  };
  std::shared_ptr<void> memory = attempt();
  if (!memory && !graph_pool_) {
    pool_->trim();
    memory = attempt();
  }
  if (!memory) {
    fail(
        "cuda: out of memory: {} more is needed, and the GPU has {} free. Use a smaller model, "
        "context or batch, or end other programs on the GPU.",
        format_bytes(bytes), format_bytes(gpu_->free_memory()));
  }
  return memory;
}

std::int64_t Context::free_memory() {
  gpu().synchronize();
  pool_->trim();
  return gpu_->free_memory();
}

void Context::launch(KernelSet::Entry& entry, const Launch& shape, const void* params) {
  const Gpu::Function function = preparing_ ? nullptr : kernels_.function(entry);
  check_limits(entry, shape, target());
  if (!preparing_) gpu_->launch(function, shape, params);
}

bool Context::compiles(KernelSet::Entry& entry) {
  if (!preparing_ && !entry.built()) kernels_.build_pending();
  if (!entry.failure.empty() && !std::exchange(entry.failure_reported, true)) {
    warn("using a slower, portable kernel: {}", entry.failure.substr(0, entry.failure.find('\n')));
  }
  return entry.failure.empty();
}

bool Context::multiply(const Product& product) {
  if (product.input == DType::bf16 && !target().has_bf16()) return false;
  if (on_other_stream_) return false;  // cuBLASLt's workspace follows wick's own stream.
  return gpu_->has_blas() && (preparing_ || gpu_->multiply(product));
}

bool Context::convolve(const ConvolutionArgs& args) {
  if (args.x.dtype() == DType::bf16 && !target().has_bf16()) return false;
  // Here cuDNN picks an engine that is inexact even on small integers, and no note gives it away.
  if (args.pass == ConvolutionPass::weight_gradient && args.x.dtype() == DType::f32) return false;
  if (on_other_stream_) return false;  // cuDNN's handle follows wick's own stream.
  if (env_flag("WICK_CUDA_NO_CUDNN")) return false;
  const std::optional<std::int64_t> bytes = gpu_->convolution_workspace(args);
  if (bytes && !preparing_) {
    gpu_->convolve(args, *bytes > 0 ? allocate(*bytes).get() : nullptr);
    ++cudnn_calls_;
  }
  return bytes.has_value();
}

std::function<void()> Context::capture(const std::function<void()>& step) {
  if (preparing_) return step;
  Gpu& recorder = gpu();
  pool_->trim();  // It cannot give memory back once the recording has begun.
  std::shared_ptr<MemoryPool> memory = graph_memory_.lock();
  if (!memory) graph_memory_ = memory = std::make_shared<MemoryPool>(recorder);
  const Override scope(graph_pool_, memory);
  // The step is kept too, since it may hold the tensors that the graph reads.
  return [this, step, memory, replay = recorder.record(step)] {
    if (preparing_ || graph_pool_) {
      step();
    } else {
      replay();
    }
  };
}

void Context::on_stream(void* stream, const std::function<void()>& work) {
  Gpu& queue = gpu();
  const Override scope(on_other_stream_, true);
  queue.on_stream(stream, work);
}

void Context::prepare(const std::function<void()>& work) {
  // A kernel that fails to compile sends the next round to its stand-in.
  do {
    const Override scope(preparing_, true);
    work();
  } while (!kernels_.build_pending());
}

}  // namespace wick::cuda
