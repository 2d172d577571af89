#pragma once

#include <filesystem>

#include "wick/export.h"
#include "wick/load_options.h"
#include "wick/tensor.h"

namespace wick {

/// The tensors of a file that torch.save wrote, on the CPU. Nothing in the file is executed.
/// Nested dicts and lists give dotted names, a lone tensor is named "", and other values are
/// skipped. Tensors keep their strides and share what they shared; none requires a gradient.
/// `path` may also be a pytorch_model.bin.index.json, which stands for all its shards.
WICK_API TensorMap load_pytorch(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace wick
