#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

/// A tensor of a checkpoint, with whatever has to be done to it on loading. Its shape and dtype
/// are known at once, and the work waits for `read`, so that only one tensor is in hand at a time.
class WICK_API StoredTensor {
 public:
  /// Implicit, as most tensors are used as they are.
  StoredTensor(Tensor source);
  /// What `make` reads from several, such as quantized values and their scales. It must give that
  /// shape and dtype.
  static StoredTensor combined(std::vector<StoredTensor> parts, const Shape& shape, DType dtype,
                               std::function<Tensor(std::span<const StoredTensor>)> make);
  /// The rows of each part in turn, in f32 unless they have one dtype.
  static StoredTensor concatenated(std::vector<StoredTensor> parts);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }

  /// What `transform` makes of this tensor, which must have that shape and dtype.
  StoredTensor transformed(const Shape& shape, DType dtype,
                           std::function<Tensor(const Tensor&)> transform) const;
  /// With row `source_of(i)` as row i. Rows move only within groups of `group`, so narrowing the
  /// result to whole groups reads no others. Blocks stay as they are.
  StoredTensor reordered(std::int64_t group,
                         const std::function<std::int64_t(std::int64_t)>& source_of) const;
  /// A quantized tensor's rows are cut only between blocks.
  StoredTensor narrow(int dim, std::int64_t start, std::int64_t length) const;
  /// The same elements in another shape. A quantized tensor keeps its last dimension.
  StoredTensor reshaped(const Shape& shape) const;
  /// Those entries of a dimension, in that order. Blocks stay as they are, so along the rows a
  /// quantized tensor becomes f32.
  StoredTensor selected(int dim, std::vector<std::int64_t> entries) const;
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
  /// The checkpoint's own tensors that it is made from.
  const Tensors& sources() const { return sources_; }

 private:
  friend struct SortedColumns;

  Tensors sources_;
  /// Empty if the one source is used as it is.
  std::function<Tensor()> make_;
  /// If set, gives some rows without reading the others, or nothing if it cannot.
  std::function<std::optional<StoredTensor>(std::int64_t start, std::int64_t length)> take_rows_;
  /// If set, the same matrix in less memory, which selecting rows keeps.
  std::shared_ptr<const struct SortedColumns> sorted_;
  Shape shape_;
  DType dtype_;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// For two tensors that a config ties. What is stored under either name, or alike under both, ends
/// up under `table` alone. A `head` with values of its own stays, as it does in transformers.
WICK_API void merge_tied(StoredTensors& tensors, const std::string& table, const std::string& head);

/// How the tensors of a checkpoint differ from those that a model reads. The steps apply in this
/// order, each to the paths that the one before gave.
struct WICK_API StoredLayout {
  /// From what is stored to what is read.
  using Renaming = std::pair<std::string, std::string>;
  /// Projections that are stored as one, and the outputs of each.
  struct Fusion {
    std::string name;
    std::vector<std::pair<std::string, std::int64_t>> parts;
    /// Where each of those outputs is stored, unless that is in the same order.
    std::vector<std::int64_t> order;
  };
  struct Tie {
    std::string table, head;
  };

  /// The `order` of outputs that are stored in `turns`, each of which has `sizes` of them in a row.
  static std::vector<std::int64_t> taking_turns(std::int64_t turns,
                                                const std::vector<std::int64_t>& sizes);

  /// The path that a stored one is read by, before any fusion is split.
  std::string renamed(std::string path) const;
  /// Reads nothing, except to compare tied tensors. `source` names the checkpoint in errors.
  StoredTensors applied_to(const StoredTensors& tensors, std::string_view source) const;

  /// A path takes the first prefix that it starts with, and each infix that it holds. An infix that
  /// ends in a dot also matches at the end.
  std::vector<Renaming> prefixes, infixes;
  /// How the paths end of the matrices that are stored as [in, out]. Quantized ones never are.
  std::vector<std::string> transposed;
  /// What has to be added to each tensor whose path ends in "norm.weight".
  float norm_offset = 0;
  /// A path takes the first whose name it holds.
  std::vector<Fusion> fusions;
  std::optional<Tie> tied;
  /// How the paths start, after any "model.", of what the model has no use for.
  std::vector<std::string> unused;
  /// How the paths end of the norms that `norm_offset` leaves alone.
  std::vector<std::string> plain_norms;
};

}  // namespace wick
