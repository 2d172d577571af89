#include "tasks/prequantized/coded_matrix.h"

#include "nn/stored_tensor.h"
#include "tasks/prequantized/coded_rows.h"

namespace wick::prequantized {
namespace {

DType lossless_dtype(const CodedMatrix& matrix) {
  Coding coding = matrix.coding;
  // Beside a zero point, a block has room only for a 16-bit scale.
  if (coding.code == Coding::Code::integer && matrix.scales.dtype() == DType::f32)
    coding.offset = Coding::Offset::bias;
  return coding.dtype_for(matrix.shape[matrix.shape.rank() - 1]).value_or(DType::f32);
}

}  // namespace

StoredTensor CodedMatrix::joined() const {
  std::vector<StoredTensor> parts{codes, scales};
  if (offsets) parts.push_back(*offsets);
  if (global_scales) parts.push_back(*global_scales);
  const DType dtype = lossless_dtype(*this);
  const auto join = [matrix = std::make_shared<const CodedMatrix>(*this), dtype](auto /*parts*/) {
    const CodedRows rows(*matrix);
    Tensor out = Tensor::empty(matrix->shape, dtype);
    is_quantized(dtype) ? rows.write_blocks(out) : rows.write_floats(out);
    return out;
  };
  StoredTensor whole = StoredTensor::combined(std::move(parts), shape, dtype, join);
  if (column_order.empty()) return whole;
  return SortedColumns{whole, Tensor::from(column_order, {std::ssize(column_order)})}.matrix();
}

}  // namespace wick::prequantized
