#include "ops/column_order.h"

namespace wick {

Tensor ColumnOrder::weight() const {
  const TensorImpl& own = TensorImpl::of(packed);
  auto storage = std::make_shared<Storage>(own.storage->device, own.storage->memory);
  storage->frozen = storage->packed = true;
  storage->column_order = std::make_shared<const ColumnOrder>(*this);
  return TensorImpl::make(std::move(storage), own.data, own.shape, own.strides, own.dtype);
}

}  // namespace wick
