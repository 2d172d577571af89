#pragma once

#include "cpu/quantized/panels.h"
#include "cpu/simd/kernels.h"
#include "wick/tensor.h"

namespace wick::cpu {

/// `Backend::pack`.
Tensor pack(const Tensor& weight);

/// One [rows, in] matrix of the experts that `pack` returned, in place.
Tensor expert_of(const Tensor& experts, Index expert);

/// The panels of a packed matrix, or of one packed expert after the other.
struct Panels {
  Panels() = default;
  explicit Panels(const Tensor& packed);

  blocks::Byte* operator[](Index panel) const { return data + panel * bytes_each; }
  /// Restores the blocks of one row.
  void unpack_row(Index row, blocks::Byte* out) const;

  DType dtype = DType::q4_0;
  blocks::Byte* data = nullptr;
  /// Of one matrix.
  Index rows = 0, count = 0;
  Index bytes_each = 0;
};

}  // namespace wick::cpu
