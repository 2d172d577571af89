#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/api/shared_library.h"

// The part of the CUDA driver API that wick uses. A test checks it against cuda.h.
namespace wick::cuda::driver {

using Result = int;
using Context = struct ContextHandle*;
using Stream = struct StreamHandle*;
using Event = struct EventHandle*;
using Module = struct ModuleHandle*;
using Function = struct FunctionHandle*;
using Graph = struct GraphHandle*;
using GraphExec = struct GraphExecHandle*;
using MemoryPool = struct MemoryPoolHandle*;

inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNoDevice = 100;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kIntegrated = 18;
inline constexpr int kPciBus = 33, kPciDevice = 34, kPciDomain = 50;
inline constexpr int kComputeCapabilityMajor = 75;
inline constexpr int kComputeCapabilityMinor = 76;
inline constexpr int kStaticSharedBytes = 1;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kClusterDimension = 4;
inline constexpr int kProgrammaticStreamSerialization = 6;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr int kReleaseThreshold = 4;
inline constexpr int kTensorOfBytes = 0;
inline constexpr int kTensorOfWords = 1;
inline constexpr int kSwizzle128 = 3;
inline constexpr int kPromoteToL2By128 = 2;
inline constexpr int kPromoteToL2By256 = 3;

struct MemoryPoolProperties {
  static constexpr int kPinned = 1;
  static constexpr int kOnDevice = 1;

  int allocation_type = kPinned;
  int handle_types = 0;
  int location_type = kOnDevice;
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Device addresses are declared as pointers, which are passed as the driver's integers are.
// clang-format off
#define WICK_DRIVER_FUNCTIONS(X) \
  X(init, cuInit, Result(unsigned)) \
  X(get_version, cuDriverGetVersion, Result(int*)) \
  X(get_error_string, cuGetErrorString, Result(Result, const char**)) \
  X(device_count, cuDeviceGetCount, Result(int*)) \
  X(device_get, cuDeviceGet, Result(int*, int)) \
  X(device_name, cuDeviceGetName, Result(char*, int, int)) \
  X(device_attribute, cuDeviceGetAttribute, Result(int*, int, int)) \
  X(device_memory, cuDeviceTotalMem_v2, Result(std::size_t*, int)) \
  X(context_retain, cuDevicePrimaryCtxRetain, Result(Context*, int)) \
  X(context_push, cuCtxPushCurrent_v2, Result(Context)) \
  X(context_pop, cuCtxPopCurrent_v2, Result(Context*)) \
  X(context_synchronize, cuCtxSynchronize, Result()) \
  X(memory_info, cuMemGetInfo_v2, Result(std::size_t*, std::size_t*)) \
  X(memory_allocate, cuMemAlloc_v2, Result(void**, std::size_t)) \
  X(memory_free, cuMemFree_v2, Result(void*)) \
  X(pool_create, cuMemPoolCreate, Result(MemoryPool*, const MemoryPoolProperties*)) \
  X(pool_set, cuMemPoolSetAttribute, Result(MemoryPool, int, void*)) \
  X(pool_allocate, cuMemAllocFromPoolAsync, Result(void**, std::size_t, MemoryPool, Stream)) \
  X(pool_free, cuMemFreeAsync, Result(void*, Stream)) \
  X(pinned_allocate, cuMemHostAlloc, Result(void**, std::size_t, unsigned)) \
  X(pinned_free, cuMemFreeHost, Result(void*)) \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, Result(void*, const void*, std::size_t, Stream)) \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, Result(void*, const void*, std::size_t, Stream)) \
  X(copy_on_device, cuMemcpyDtoDAsync_v2, Result(void*, const void*, std::size_t, Stream)) \
  X(stream_create, cuStreamCreate, Result(Stream*, unsigned)) \
  X(stream_synchronize, cuStreamSynchronize, Result(Stream)) \
  X(stream_wait, cuStreamWaitEvent, Result(Stream, Event, unsigned)) \
  X(begin_capture, cuStreamBeginCapture_v2, Result(Stream, int)) \
  X(end_capture, cuStreamEndCapture, Result(Stream, Graph*)) \
  X(event_create, cuEventCreate, Result(Event*, unsigned)) \
  X(event_record, cuEventRecord, Result(Event, Stream)) \
  X(event_synchronize, cuEventSynchronize, Result(Event)) \
  X(event_destroy, cuEventDestroy_v2, Result(Event)) \
  X(graph_instantiate, cuGraphInstantiateWithFlags, Result(GraphExec*, Graph, unsigned long long)) \
  X(graph_launch, cuGraphLaunch, Result(GraphExec, Stream)) \
  X(graph_destroy, cuGraphDestroy, Result(Graph)) \
  X(graph_exec_destroy, cuGraphExecDestroy, Result(GraphExec)) \
  X(module_load, cuModuleLoadData, Result(Module*, const void*)) \
  X(module_function, cuModuleGetFunction, Result(Function*, Module, const char*)) \
  X(function_attribute, cuFuncGetAttribute, Result(int*, int, Function)) \
  X(function_set_attribute, cuFuncSetAttribute, Result(Function, int, int)) \
  X(encode_tensor_map, cuTensorMapEncodeTiled, \
    Result(void*, int, unsigned, void*, const std::int64_t*, const std::int64_t*, const unsigned*, \
           const unsigned*, int, int, int, int)) \
  X(launch, cuLaunchKernelEx, Result(const LaunchConfig*, Function, void**, void**))
// clang-format on

struct Api {
  Api();
  /// 1000 × major + 10 × minor, of the newest CUDA that the driver runs.
  int version() const;

  SharedLibrary library;
  WICK_DRIVER_FUNCTIONS(WICK_DECLARE_FUNCTION)
};

/// Opens the driver on first use.
const Api& api();

/// Throws "cuda: cannot `action`: reason" unless `result` is success.
void check(Result result, std::string_view action);

/// Makes a context current for a scope, and leaves the thread's own as it was.
class ContextScope {
 public:
  explicit ContextScope(Context context) { api().context_push(context); }
  ~ContextScope() {
    Context popped = nullptr;
    api().context_pop(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
};

}  // namespace wick::cuda::driver
