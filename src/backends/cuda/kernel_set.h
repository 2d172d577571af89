#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/disk_cache.h"
#include "backends/cuda/gpu.h"

namespace wick::cuda {

/// The kernels that one GPU has been asked for. Each comes from the disk cache or the compiler,
/// and is loaded at its first launch.
class KernelSet {
 public:
  struct Entry {
    CompileJob job;
    /// Once it is built, either `image` or `failure` is set.
    std::optional<KernelImage> image;
    std::string failure;
    bool from_cache = false;
    bool failure_reported = false;
    std::optional<Gpu::Function> function;
    /// What limits a launch.
    int max_threads = 0;
    int static_shared_bytes = 0;

    bool built() const { return image || !failure.empty(); }
  };

  explicit KernelSet(Gpu& gpu) : gpu_(gpu) {}

  using Compiler = std::function<KernelImage(const CompileJob&)>;
  /// In place of NVRTC in this process. It stores its own results, and up to `jobs` run at once.
  void use_compiler(Compiler compiler, int jobs);

  /// Adds the kernel if it is new, without building it.
  Entry& entry(const Kernel& kernel, std::size_t params_bytes);
  /// Builds, in parallel, the entries that are not built yet. False if any of them failed.
  bool build_pending();
  /// Throws if the kernel did not compile.
  Gpu::Function function(Entry& entry);

  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  void build(Entry& entry, bool use_cache) const;

  Gpu& gpu_;
  DiskCache cache_;
  Compiler compiler_;
  /// Each takes a few hundred megabytes.
  int jobs_ = 16;
  std::map<std::string, Entry> entries_;
};

}  // namespace wick::cuda
