#pragma once

#include "core/tensor_impl.h"

namespace wick {

/// A weight that is packed with its columns in another order, as quantizing by act-order needs.
/// Kernels only ever see `packed`: the ops put their inputs in the same order.
struct ColumnOrder {
  /// Null for any other tensor.
  static const ColumnOrder* of(const Tensor& x) {
    return TensorImpl::of(x).storage->column_order.get();
  }

  /// The weight that this stands for. It counts as packed.
  Tensor weight() const;

  Tensor packed;
  /// i32 [in], or [experts, in]: for each column of `packed`, which of the weight's it is.
  Tensor sources;
};

}  // namespace wick
