#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backends/cuda/kernel.h"
#include "backends/cuda/kernels/params.h"
#include "backends/cuda/target.h"
#include "core/backend.h"

namespace wick::cuda {

/// out = a × b + addend + bias, where a and b have one dtype and a stride of 1 each.
struct Product {
  MatmulParams params;
  DType input;
  DType output;
};

/// A four-dimensional tensor, innermost dimension first, and the boxes that TMA copies from it into
/// PanelTiles.
struct TensorBoxes {
  void* data;
  std::int64_t element_bytes;
  std::array<std::int64_t, 4> sizes;
  /// In bytes, of the three outer dimensions.
  std::array<std::int64_t, 3> strides;
  std::array<std::int64_t, 4> box;
  /// Whether each box is read once, and soon followed by its neighbour along the rows.
  bool is_streamed = false;
};

/// One GPU and one queue on it: all that wick asks of the driver and of NVIDIA's libraries.
/// Only `allocate` and `free` may be called from several threads at once.
class Gpu {
 public:
  using Function = struct FunctionHandle*;

  virtual ~Gpu() = default;

  virtual const Target& target() const = 0;
  virtual std::string description() const = 0;

  /// Null if there is too little memory.
  virtual std::byte* allocate(std::int64_t bytes) = 0;
  virtual void free(std::byte* memory) = 0;
  virtual std::int64_t free_memory() = 0;

  // As in Backend.
  virtual void upload(const void* source, void* target, std::int64_t bytes) = 0;
  virtual void download(const void* source, void* target, std::int64_t bytes) = 0;
  virtual PendingDownload download_later(const void* source, std::int64_t bytes) = 0;
  virtual void copy(const void* source, void* target, std::int64_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Where kernels report an index that is out of range. The next download or wait throws it, and
  /// so does the next `on_stream`, whose caller waits elsewhere.
  virtual IndexFault* index_fault() = 0;

  /// The function stays loaded for good.
  virtual Function load(const KernelImage& image, const std::string& symbol) = 0;
  virtual void launch(Function function, const Launch& launch, const void* params) = 0;
  /// Records what `work` queues, and returns a function that queues it again.
  virtual std::function<void()> record(const std::function<void()>& work) = 0;

  virtual TensorMap tensor_map(const TensorBoxes& boxes) = 0;

  // As in streams.h.
  virtual void* stream() = 0;
  virtual void order_streams(void* earlier, void* later) = 0;
  virtual void drain() = 0;
  virtual void synchronize_all_streams() = 0;

  /// Sends the launches of `work` to a stream that is not wick's.
  virtual void on_stream(void* stream, const std::function<void()>& work) = 0;
  /// Memory that follows the current stream's order, even into another library's graph.
  /// Null if there is too little.
  virtual std::shared_ptr<void> allocate_on_stream(std::int64_t bytes) = 0;

  /// Calls `work` with the stream, while this is the current GPU.
  virtual void call_library(const std::function<void(void* stream)>& work) = 0;

  /// Whether cuBLASLt is there. If it is not, this warns once.
  virtual bool has_blas() = 0;
  /// False if cuBLASLt has no kernel for this product.
  virtual bool multiply(const Product& product) = 0;

  /// How much memory cuDNN needs for this. Nothing if it is missing or has no engine for it.
  virtual std::optional<std::int64_t> convolution_workspace(const ConvolutionArgs& args) = 0;
  /// Leaves out the bias.
  virtual void convolve(const ConvolutionArgs& args, void* workspace) = 0;
};

struct GpuInfo {
  std::string name;
  int capability = 0;
  int multiprocessors = 0;
  std::int64_t memory = 0;
  /// Whether its memory is the host's.
  bool is_integrated = false;
};

GpuInfo gpu_info(int index);

/// A real GPU. With WICK_CUDA_ARCH set, it acts as that older architecture.
std::unique_ptr<Gpu> open_driver_gpu(int index);

/// A stand-in with fake addresses, which runs nothing.
std::unique_ptr<Gpu> make_dry_run_gpu(const Target& target);

}  // namespace wick::cuda
