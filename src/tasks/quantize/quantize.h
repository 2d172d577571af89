#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "wick/dtype.h"
#include "wick/hub.h"

namespace wick {

struct QuantizeOptions {
  HubOptions hub;
  /// The name of a Quantization.
  std::string type;
  /// If given, the folder or hub id of a LoRA adapter to merge in first.
  std::string adapter;
  /// If positive, the most bytes of tensors in one file.
  std::int64_t split_size = 0;
  /// Called before any file is created, and after each tensor, with the bytes of tensors.
  /// It may throw, which leaves no file behind.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress;
};

struct QuantizeResult {
  std::vector<std::filesystem::path> files;
  /// Of all the tensors.
  std::int64_t parameters = 0;
  std::int64_t bytes = 0;
  /// How many tensors have each dtype.
  std::map<DType, std::int64_t> tensors;
};

/// Writes a model as GGUF, with one tensor in memory at a time. `output` appears once it is
/// complete. It may replace a GGUF file, unless that is the model itself.
QuantizeResult quantize_model(std::string_view name, const std::filesystem::path& output,
                              const QuantizeOptions& options);

}  // namespace wick
