#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/file_watch.h"
#include "wick/safetensors.h"

namespace wick {

/// A tensor of a checkpoint, with whatever has to be done to it on loading. Its shape and dtype
/// are known at once, and the work waits for `read`, so that only one tensor is in hand at a time.
class StoredTensor {
 public:
  using Transform = std::function<Tensor(const Tensor&)>;

  /// Implicit, as most tensors are used as they are.
  StoredTensor(Tensor source);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }

  /// What `transform` makes of this tensor, which must have that shape and dtype.
  StoredTensor transformed(const Shape& shape, DType dtype, Transform transform) const;
  /// The same for a change that keeps to groups of so many rows, and is told the first row's
  /// number. Narrowing the result to whole groups then reads no others.
  StoredTensor transformed_in_groups(
      std::int64_t rows, const std::function<Tensor(const Tensor&, std::int64_t)>& transform) const;
  /// A quantized tensor's rows are cut only between blocks.
  StoredTensor narrow(int dim, std::int64_t start, std::int64_t length) const;
  /// With the last two dimensions swapped. Blocks run along rows, so quantized ones become f32.
  StoredTensor transposed() const;
  /// From any float or quantized dtype to any other, a few rows at a time.
  StoredTensor converted(DType dtype) const;
  /// The same for a matrix that takes the output of a norm with these weights. The columns that the
  /// norm amplifies are quantized with more care.
  StoredTensor converted(DType dtype, const StoredTensor& norm_weight) const;

  /// May be a view of the checkpoint, with any strides.
  Tensor read() const;
  /// Frees the memory that reading from a mapped file took. The tensor stays readable.
  /// This and `read` throw if the file has changed.
  void release() const;
  FileWatch file() const;

 private:
  Tensor source_;
  /// Empty if the source is used as it is.
  std::function<Tensor()> make_;
  /// If set, gives some rows without reading the others, or nothing if it cannot.
  std::function<std::optional<StoredTensor>(std::int64_t start, std::int64_t length)> take_rows_;
  Shape shape_;
  DType dtype_;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

inline StoredTensors as_stored(const TensorMap& tensors) {
  return {tensors.begin(), tensors.end()};
}

/// Whether a path is that of a buffer, which old checkpoints hold though the config implies it.
bool is_buffer(std::string_view path);

/// For two tensors that a config ties. What is stored under either name, or alike under both, ends
/// up under `table` alone. A `head` with values of its own stays, as it does in transformers.
void merge_tied(StoredTensors& tensors, const std::string& table, const std::string& head);

}  // namespace wick
