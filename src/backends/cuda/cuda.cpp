#include "backends/cuda/cuda.h"

#include <filesystem>
#include <map>
#include <mutex>

#include "backends/cuda/api/cublas_lt.h"
#include "backends/cuda/api/cudnn.h"
#include "backends/cuda/api/driver.h"
#include "backends/cuda/api/nccl.h"
#include "backends/cuda/api/nvrtc.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/child_compiler.h"
#include "core/fail.h"

namespace wick::cuda {
namespace {

/// The backend of that name, made by `open` on first use.
Backend& keep_backend(const std::string& name, const std::function<std::unique_ptr<Gpu>()>& open) {
  // Never destroyed: tensors may outlive any static, and the driver shuts down on its own.
  static auto& backends = *new std::map<std::string, CudaBackend>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto known = backends.find(name); known != backends.end()) return known->second;
  return backends.try_emplace(name, name, open()).first->second;
}

/// Kernels come from NVRTC or from the cache. With neither, say so before a model is loaded.
void require_kernels(const Target& target) {
  if (!DiskCache().has_kernels_for(target)) nvrtc::api();
}

template <typename Open>
Report::Library describe(std::string name, std::string purpose, const Open& open) {
  Report::Library library{.name = std::move(name), .purpose = std::move(purpose)};
  try {
    std::tie(library.path, library.version) = open();
  } catch (const Error& error) {
    library.problem = error.what();
  }
  return library;
}

}  // namespace

bool gpu_present() {
  try {
    return gpu_count() > 0;
  } catch (const Error&) {
    std::error_code ignored;
    return std::filesystem::exists("/dev/nvidiactl", ignored);
  }
}

Backend& open_gpu(int index) {
  return keep_backend(fmt::format("cuda:{}", index), [&] {
    std::unique_ptr<Gpu> gpu = open_driver_gpu(index);
    require_kernels(gpu->target());
    return gpu;
  });
}

Backend& open_dry_run(std::string_view architecture) {
  const Target target = Target::parse(architecture);
  return keep_backend("dry-run:" + target.name(), [&] {
    require_kernels(target);
    return make_dry_run_gpu(target);
  });
}

void check_architecture(std::string_view architecture) { Target::parse(architecture); }

Precompiled precompile(std::string_view architecture, const Compilers& compilers,
                       const std::function<void(Device)>& work) {
  const Target target = Target::parse(architecture);
  const std::optional<std::filesystem::path> folder = DiskCache::default_folder();
  if (!folder) fail("precompile: there is no folder for the kernels; name one in WICK_CACHE_DIR");
  require_kernels(target);
  CudaBackend backend("dry-run:" + target.name(), make_dry_run_gpu(target));
  KernelSet& kernels = backend.context()->kernels();
  kernels.use_compiler(std::bind_front(compile_in_child, compilers.command), compilers.jobs);
  work(backend.device());

  Precompiled result{.folder = to_string(*folder)};
  for (const auto& [type, entry] : kernels.entries()) {
    if (!entry.image && !entry.failure_reported) throw Error(entry.failure);
    ++(entry.image ? result.kernels : result.replaced);
    if (entry.image && !entry.from_cache) ++result.compiled;
  }
  return result;
}

std::vector<std::string> kernel_names(Backend& backend) {
  std::vector<std::string> names;
  if (auto* gpu = dynamic_cast<CudaBackend*>(&backend)) {
    const CudaBackend::Locked context = gpu->context();
    for (const auto& [name, entry] : context->kernels().entries()) names.push_back(name);
  }
  return names;
}

std::int64_t cudnn_calls(Backend& backend) {
  auto* gpu = dynamic_cast<CudaBackend*>(&backend);
  return gpu != nullptr ? gpu->context()->cudnn_calls() : 0;
}

Report report() {
  Report result;
  result.libraries = {
      describe("driver", "any use of a GPU",
               [] {
                 const int version = driver::api().version();
                 return std::pair(to_string(driver::api().library.path()),
                                  fmt::format("{}.{}", version / 1000, version / 10 % 100));
               }),
      describe(
          "NVRTC", "compiling the kernels that are not cached yet",
          [] { return std::pair(to_string(nvrtc::api().library.path()), nvrtc::api().version()); }),
      describe("cuBLASLt", "fast prefill and large matrix products",
               [] {
                 return std::pair(to_string(cublas_lt::api().library.path()),
                                  cublas_lt::api().version());
               }),
      describe(
          "cuDNN", "faster convolutions",
          [] { return std::pair(to_string(cudnn::api().library.path()), cudnn::api().version()); }),
      describe("NCCL", "several GPUs at once", [] {
        return std::pair(to_string(nccl::api().library.path()), nccl::api().version());
      })};
  if (const auto folder = DiskCache::default_folder()) result.kernel_cache = to_string(*folder);
  try {
    for (int index = 0; index < gpu_count(); ++index) {
      const GpuInfo info = gpu_info(index);
      result.gpus.push_back({info.name, fmt::format("sm_{}", info.capability), info.memory});
    }
    open_gpu(0);
  } catch (const Error& error) {
    result.problem = result.libraries.front().problem.empty() ? error.what()
                                                              : "there is no usable NVIDIA driver";
  }
  return result;
}

}  // namespace wick::cuda
