#pragma once

#include <filesystem>

#include "wick/export.h"
#include "wick/load_options.h"
#include "wick/tensor.h"

// NumPy's files. Loading gives CPU tensors. Integers that wick lacks are widened to i32 or i64.
// Saving takes any device and strides, and replaces an existing file only by a complete one.
namespace wick {

struct NpzOptions {
  /// As np.savez_compressed. Such a file cannot be mapped.
  bool compress = false;
};

WICK_API Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options = {});
WICK_API TensorMap load_npz(const std::filesystem::path& path, const LoadOptions& options = {});

/// NumPy has no bf16, f8_e4m3 or block formats, so these refuse them.
WICK_API void save_npy(const std::filesystem::path& path, const Tensor& tensor);
WICK_API void save_npz(const std::filesystem::path& path, const TensorMap& tensors,
                       const NpzOptions& options = {});

}  // namespace wick
