#pragma once

#include <string_view>

#include "core/file_watch.h"
#include "wick/stored_tensor.h"

namespace wick {

inline StoredTensors as_stored(const TensorMap& tensors) {
  return {tensors.begin(), tensors.end()};
}

FileWatch files_of(const StoredTensor& tensor);

/// Whether a path is that of a buffer, which old checkpoints hold though the config implies it.
bool is_buffer(std::string_view path);

}  // namespace wick
