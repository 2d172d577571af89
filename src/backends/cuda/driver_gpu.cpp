#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backends/cuda/api/driver.h"
#include "backends/cuda/blas.h"
#include "backends/cuda/cuda.h"
#include "backends/cuda/dnn.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/index_faults.h"
#include "backends/cuda/override.h"
#include "backends/cuda/staging.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/pages.h"

namespace wick::cuda {
namespace {

using driver::api;
using driver::check;
using driver::ContextScope;

int device_at(int index) {
  if (const int count = gpu_count(); index < 0 || index >= count) {
    fail("cuda: there is no GPU {}: the driver shows {}{}", index, count,
         env("CUDA_VISIBLE_DEVICES") ? "; check CUDA_VISIBLE_DEVICES" : "");
  }
  int device = 0;
  check(api().device_get(&device, index), "find the GPU");
  return device;
}

int attribute_of(int device, int which) {
  int value = 0;
  check(api().device_attribute(&value, which, device), "query the GPU");
  return value;
}

Target target_for(const GpuInfo& info) {
  Target target = Target::of(info.capability);
  if (const auto name = env("WICK_CUDA_ARCH")) {
    const Target asked = Target::parse(*name);
    if (asked.capability > target.capability) {
      fail("cuda: WICK_CUDA_ARCH asks for {}, but this GPU is only {}", asked.name(),
           target.name());
    }
    target.emulated = asked.capability != target.capability;
    target.capability = asked.capability;
    target.shared_bytes = std::min(target.shared_bytes, asked.shared_bytes);
  }
  target.multiprocessors = info.multiprocessors;
  return target;
}

/// The context that other CUDA libraries in the process use too. It is never released.
driver::Context primary_context(int index) {
  driver::Context context = nullptr;
  check(api().context_retain(&context, device_at(index)), "open the GPU");
  return context;
}

driver::Stream create_stream(driver::Context context) {
  const ContextScope scope(context);
  driver::Stream stream = nullptr;
  check(api().stream_create(&stream, driver::kStreamNonBlocking), "create a stream");
  return stream;
}

driver::MemoryPool create_stream_pool(int index) {
  const driver::MemoryPoolProperties properties{.device = index};
  driver::MemoryPool pool = nullptr;
  check(api().pool_create(&pool, &properties), "create a memory pool");
  // By default, the pool would give its memory back at every wait.
  std::uint64_t kept_bytes = std::uint64_t{1} << 30;
  check(api().pool_set(pool, driver::kReleaseThreshold, &kept_bytes), "create a memory pool");
  return pool;
}

class DriverGpu final : public Gpu {
 public:
  explicit DriverGpu(int index)
      : index_(index),
        info_(gpu_info(index)),
        target_(target_for(info_)),
        context_(primary_context(index)),
        stream_(create_stream(context_)),
        staging_(context_, stream_),
        faults_(context_) {}

  const Target& target() const override { return target_; }

  std::string description() const override {
    return target_.emulated ? fmt::format("{} as {}", info_.name, target_.name()) : info_.name;
  }

  std::byte* allocate(std::int64_t bytes) override {
    const ContextScope scope(context_);
    void* memory = nullptr;
    const driver::Result result = api().memory_allocate(&memory, bytes);
    if (result == driver::kOutOfMemory) return nullptr;
    check(result, "allocate memory");
    return static_cast<std::byte*>(memory);
  }

  void free(std::byte* memory) override {
    const ContextScope scope(context_);
    api().memory_free(memory);
  }

  std::int64_t free_memory() override {
    // The driver would count the page cache as used, which the system gives up on demand.
    if (info_.is_integrated) return os::free_memory();
    const ContextScope scope(context_);
    std::size_t available = 0;
    std::size_t total = 0;
    check(api().memory_info(&available, &total), "measure free memory");
    return static_cast<std::int64_t>(available);
  }

  void upload(const void* source, void* target, std::int64_t bytes) override {
    staging_.upload(source, target, bytes);
  }

  void download(const void* source, void* target, std::int64_t bytes) override {
    const ContextScope scope(context_);
    check(api().copy_to_host(target, source, bytes, stream_), "copy from the GPU");
    synchronize();
  }

  PendingDownload download_later(const void* source, std::int64_t bytes) override {
    return [pending = staging_.download_later(source, bytes), faults = faults_] {
      const std::span<const std::byte> arrived = pending();
      faults.raise();
      return arrived;
    };
  }

  void copy(const void* source, void* target, std::int64_t bytes) override {
    const ContextScope scope(context_);
    check(api().copy_on_device(target, source, bytes, stream_), "copy on the GPU");
  }

  void synchronize() override {
    drain();
    faults_.raise();
  }

  IndexFault* index_fault() override { return faults_.record(); }

  Function load(const KernelImage& image, const std::string& symbol) override {
    const ContextScope scope(context_);
    const std::string action = fmt::format("load {}, compiled by {}", symbol, image.compiler);
    driver::Module module = nullptr;
    check(api().module_load(&module, image.code.c_str()), action);
    driver::Function function = nullptr;
    check(api().module_function(&function, module, symbol.c_str()), action);
    int static_bytes = 0;
    check(api().function_attribute(&static_bytes, driver::kStaticSharedBytes, function), action);
    check(api().function_set_attribute(function, driver::kMaxDynamicSharedBytes,
                                       target_.shared_bytes - static_bytes),
          action);
    return reinterpret_cast<Function>(function);
  }

  void launch(Function function, const Launch& launch, const void* params) override {
    const ContextScope scope(context_);
    // Every kernel calls wait_for_inputs(), so each may start while the one before it drains.
    std::array<driver::LaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (target_.has_dependent_launch() && graphs_keep_dependent_launch_)
      attributes[count++] = {driver::kProgrammaticStreamSerialization, {1}};
    if (launch.cluster > 1)
      attributes[count++] = {driver::kClusterDimension, {launch.cluster, 1, 1}};
    const auto grid = [&](int axis) { return static_cast<unsigned>(launch.grid[axis]); };
    const driver::LaunchConfig config{.grid = {grid(0), grid(1), grid(2)},
                                      .block = {static_cast<unsigned>(launch.threads), 1, 1},
                                      .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
                                      .stream = stream_,
                                      .attributes = attributes.data(),
                                      .attribute_count = count};
    void* arguments = const_cast<void*>(params);
    check(api().launch(&config, reinterpret_cast<driver::Function>(function), &arguments, nullptr),
          "launch a kernel");
  }

  std::function<void()> record(const std::function<void()>& work) override {
    const ContextScope scope(context_);
    // The relaxed mode lets `work` allocate memory and load kernels.
    check(api().begin_capture(stream_, driver::kCaptureRelaxed), "start a graph");
    driver::Graph graph = nullptr;
    try {
      work();
    } catch (...) {
      if (api().end_capture(stream_, &graph) == 0) api().graph_destroy(graph);
      throw;
    }
    check(api().end_capture(stream_, &graph), "record a graph");
    driver::GraphExec executable = nullptr;
    const driver::Result result = api().graph_instantiate(&executable, graph, 0);
    api().graph_destroy(graph);
    check(result, "build a graph");
    const std::shared_ptr<driver::GraphExecHandle> owned(executable, api().graph_exec_destroy);
    return [this, owned] {
      const ContextScope replaying(context_);
      check(api().graph_launch(owned.get(), stream_), "launch a graph");
    };
  }

  TensorMap tensor_map(const TensorBoxes& boxes) override {
    const ContextScope scope(context_);
    std::array<unsigned, 4> box{};
    std::ranges::transform(boxes.box, box.begin(),
                           [](std::int64_t size) { return static_cast<unsigned>(size); });
    constexpr std::array<unsigned, 4> kEveryElement = {1, 1, 1, 1};
    TensorMap map{};
    check(
        api().encode_tensor_map(
            &map, boxes.element_bytes == 1 ? driver::kTensorOfBytes : driver::kTensorOfWords, 4,
            boxes.data, boxes.sizes.data(), boxes.strides.data(), box.data(), kEveryElement.data(),
            /*interleave=*/0, driver::kSwizzle128,
            boxes.is_streamed ? driver::kPromoteToL2By256 : driver::kPromoteToL2By128,
            /*fill with NaN=*/0),
        "describe a tensor to TMA");
    return map;
  }

  void* stream() override { return stream_; }

  void order_streams(void* earlier, void* later) override {
    if (earlier == later) return;
    const ContextScope scope(context_);
    if (handover_ == nullptr) {
      check(api().event_create(&handover_, driver::kEventDisableTiming), "create an event");
    }
    check(api().event_record(handover_, static_cast<driver::Stream>(earlier)), "mark a stream");
    check(api().stream_wait(static_cast<driver::Stream>(later), handover_, 0), "order two streams");
  }

  void drain() override {
    const ContextScope scope(context_);
    check(api().stream_synchronize(stream_), "finish the queued work");
  }

  void synchronize_all_streams() override {
    const ContextScope scope(context_);
    check(api().context_synchronize(), "finish the queued work");
  }

  void on_stream(void* stream, const std::function<void()>& work) override {
    faults_.raise();
    const Override scope(stream_, static_cast<driver::Stream>(stream));
    work();
  }

  std::shared_ptr<void> allocate_on_stream(std::int64_t bytes) override {
    const ContextScope scope(context_);
    if (stream_pool_ == nullptr) stream_pool_ = create_stream_pool(index_);
    void* memory = nullptr;
    const driver::Result result =
        api().pool_allocate(&memory, std::max<std::int64_t>(bytes, 1), stream_pool_, stream_);
    if (result == driver::kOutOfMemory) return nullptr;
    check(result, "allocate memory");
    return {memory, [context = context_, stream = stream_](void* freed) {
              const ContextScope freeing(context);
              api().pool_free(freed, stream);
            }};
  }

  void call_library(const std::function<void(void*)>& work) override {
    const ContextScope scope(context_);
    work(stream_);
  }

  bool has_blas() override {
    if (!has_blas_.has_value()) {
      try {
        cublas_lt::api();
        has_blas_ = true;
      } catch (const Error& error) {
        has_blas_ = false;
        warn("{} Until then, large matrix products are slow.", error.what());
      }
    }
    if (*has_blas_ && !blas_) {
      // This may run out of memory, which is no reason not to try again.
      const ContextScope scope(context_);
      blas_.emplace();
    }
    return *has_blas_;
  }

  bool multiply(const Product& product) override {
    const ContextScope scope(context_);
    return blas_->multiply(product, stream_);
  }

  std::optional<std::int64_t> convolution_workspace(const ConvolutionArgs& args) override {
    const ContextScope scope(context_);
    if (!tried_dnn_) start_dnn();
    return dnn_ ? dnn_->workspace_bytes(args) : std::nullopt;
  }

  void convolve(const ConvolutionArgs& args, void* workspace) override {
    const ContextScope scope(context_);
    if (dnn_) dnn_->convolve(args, workspace);
  }

 private:
  /// wick has a way of its own, so only a cuDNN that is there and does not start is worth a
  /// warning.
  void start_dnn() {
    const bool has_prerequisite = has_blas();  // cuDNN calls cuBLASLt.
    tried_dnn_ = true;
    bool is_found = false;
    try {
      cudnn::api();
      is_found = true;
      if (has_prerequisite) dnn_.emplace(stream_);
    } catch (const Error& error) {
      if (is_found) warn("{} Convolutions use wick's own kernels.", error.what());
    }
  }

  int index_;
  GpuInfo info_;
  Target target_;
  driver::Context context_;
  driver::Stream stream_;
  Staging staging_;
  IndexFaults faults_;
  driver::MemoryPool stream_pool_ = nullptr;
  /// One is enough, since a wait refers to the latest recording before it.
  driver::Event handover_ = nullptr;
  /// Drivers before 12.3 refuse to record it, and any stream may be recording.
  bool graphs_keep_dependent_launch_ = api().version() >= 12030;
  std::optional<bool> has_blas_;
  std::optional<Blas> blas_;
  bool tried_dnn_ = false;
  std::optional<Dnn> dnn_;
};

}  // namespace

int gpu_count() {
  const driver::Result started = api().init(0);
  if (started == driver::kNoDevice) return 0;
  check(started, "start the NVIDIA driver (see whether nvidia-smi works)");
  int count = 0;
  check(api().device_count(&count), "count the GPUs");
  return count;
}

std::string bus_address(int index) {
  const int device = device_at(index);
  return fmt::format("{:04x}:{:02x}:{:02x}", attribute_of(device, driver::kPciDomain),
                     attribute_of(device, driver::kPciBus),
                     attribute_of(device, driver::kPciDevice));
}

GpuInfo gpu_info(int index) {
  const int device = device_at(index);
  std::array<char, 256> name{};
  check(api().device_name(name.data(), name.size() - 1, device), "query the GPU");
  std::size_t memory = 0;
  check(api().device_memory(&memory, device), "query the GPU");
  return {.name = name.data(),
          .capability = 10 * attribute_of(device, driver::kComputeCapabilityMajor) +
                        attribute_of(device, driver::kComputeCapabilityMinor),
          .multiprocessors = attribute_of(device, driver::kMultiprocessorCount),
          .memory = static_cast<std::int64_t>(memory),
          .is_integrated = attribute_of(device, driver::kIntegrated) != 0};
}

std::unique_ptr<Gpu> open_driver_gpu(int index) { return std::make_unique<DriverGpu>(index); }

}  // namespace wick::cuda
