#pragma once

#include <filesystem>
#include <optional>

#include "backends/cuda/compiler.h"

namespace wick::cuda {

/// Compiled kernels, one file each, shared by a user's processes. The cache only ever saves time:
/// a damaged entry counts as missing, and one that cannot be written is skipped.
class DiskCache {
 public:
  /// WICK_CACHE_DIR, else wick/kernels in the user's cache folder, else none.
  static std::optional<std::filesystem::path> default_folder();

  explicit DiskCache(std::optional<std::filesystem::path> folder = default_folder())
      : folder_(std::move(folder)) {}

  bool has_kernels_for(const Target& target) const;
  std::optional<KernelImage> find(const CompileJob& job) const;
  void store(const CompileJob& job, const KernelImage& image) const;

 private:
  std::filesystem::path path_of(const CompileJob& job) const;

  std::optional<std::filesystem::path> folder_;
};

}  // namespace wick::cuda
