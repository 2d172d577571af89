#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/file_watch.h"
#include "wick/stored_tensor.h"

namespace wick {

inline StoredTensors as_stored(const TensorMap& tensors) {
  return {tensors.begin(), tensors.end()};
}

FileWatch files_of(const StoredTensor& tensor);

/// Reads both, and compares every byte.
bool is_copy(const StoredTensor& one, const StoredTensor& other);

/// Whether a path is that of a buffer, which old checkpoints hold though the config implies it.
bool is_buffer(std::string_view path);

/// What a layout makes of one stored tensor.
struct Reading {
  struct Piece {
    std::string path;
    std::int64_t outputs = 0;
  };

  Reading(const StoredLayout& layout, const std::string& stored_path);

  /// Several for a fusion. A lone one has no count of outputs.
  std::vector<Piece> pieces;
  /// See StoredLayout::Fusion.
  std::span<const std::int64_t> order;
  /// If it has matrices.
  bool is_transposed = false;
  float offset = 0;
  bool is_unused = false;
};

/// Undoes `layout` for the tensors that have `changed`, by the paths that they are read by: it
/// gives `stored` with their values in place. One that has no place there keeps its own path.
StoredTensors stored_again(const StoredLayout& layout, const StoredTensors& stored,
                           const StoredTensors& changed);

}  // namespace wick
