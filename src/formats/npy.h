#pragma once

#include <filesystem>

#include "wick/tensor.h"

namespace wick {

/// Replaces `path`, atomically, by a tensor in NumPy's format. NumPy has no bf16, FP8 or blocks.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace wick
