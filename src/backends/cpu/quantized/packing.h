#pragma once

#include "backends/cpu/quantized/panels.h"
#include "backends/cpu/simd/kernels.h"
#include "wick/tensor.h"

namespace wick::cpu {

/// `Backend::pack` for a block format. A frozen weight in a mapped file gives up its pages as they
/// are read.
Tensor pack(const Tensor& weight);

/// As in Backend. The bytes go as they lie, and the target puts them in order.
Tensor send_unpacked(const Tensor& packed, Device target);

/// What one matrix of a weight takes once it is packed.
Index packed_matrix_bytes(const Tensor& weight);

/// A packed matrix.
class Panels {
 public:
  Panels() = default;
  explicit Panels(const Tensor& packed);

  DType dtype() const { return dtype_; }
  Index rows() const { return rows_; }
  Index count() const { return count_; }

  PanelTile tile(Index panel, Index index = 0) const {
    return layout_.tile(data_, count_ * tiles_each_, panel * tiles_each_ + index);
  }

  /// Fills a panel from the blocks of all the matrix's rows.
  void write_panel(Index panel, const blocks::Byte* matrix) const;
  /// Restores the blocks of one row.
  void read_row(Index row, blocks::Byte* out) const;

 private:
  DType dtype_ = DType::q4_0;
  TileLayout layout_{};
  blocks::Byte* data_ = nullptr;
  Index rows_ = 0, count_ = 0, tiles_each_ = 0;
};

}  // namespace wick::cpu
