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

/// A matrix that was quantized with its columns in another order, as GPTQ's act-order does. Its
/// blocks hold it only in that order.
struct SortedColumns {
  /// Null for any other tensor.
  static const SortedColumns* of(const StoredTensor& tensor) { return tensor.sorted_.get(); }

  /// The matrix itself. It reads as f32, so whatever does not ask for its blocks is still right.
  StoredTensor matrix() const;

  StoredTensor blocks;
  /// i32: for each column of `blocks`, which of the matrix's it is.
  Tensor sources;
};

/// Whether a tensor is quantized, in either way.
inline bool has_blocks(const StoredTensor& tensor) {
  return is_quantized(tensor.dtype()) || SortedColumns::of(tensor) != nullptr;
}

FileWatch files_of(const StoredTensor& tensor);

/// Reads both, and compares every byte.
bool is_copy(const StoredTensor& one, const StoredTensor& other);

bool is_all_zero(const StoredTensor& tensor);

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
