#pragma once

#include <memory>

#include "wick/tensor.h"

namespace wick {

/// The memory that a tensor and its views share.
struct Storage {
  Device device;
  /// Its deleter frees the memory, or releases whatever owns it, such as a mapped file.
  std::shared_ptr<void> memory;
  /// Set on loaded weights: no queued kernel writes them, so a GPU may fetch them early.
  bool frozen = false;
  /// Set by `Backend::pack`: the memory is in that backend's own layout, and has no views.
  bool packed = false;
};

/// What a Tensor points to.
struct TensorImpl {
  std::shared_ptr<Storage> storage;
  std::byte* data;
  Shape shape;
  Shape strides;
  DType dtype;

  /// Throws if `tensor` is undefined.
  static const TensorImpl& of(const Tensor& tensor);
  static Tensor make(TensorImpl impl);
};

/// A tensor over memory that exists already. `memory` points to the first element.
Tensor wrap_memory(std::shared_ptr<void> memory, const Shape& shape, const Shape& strides,
                   DType dtype, Device device);

/// An unchecked view that starts `offset` elements after x does.
Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides,
                  std::int64_t offset = 0);

/// Promises that x's storage is complete and will not be written again.
void freeze(const Tensor& x);
bool is_frozen(const Tensor& x);

template <typename T>
T* data_as(const Tensor& x) {
  return x.defined() ? static_cast<T*>(x.data()) : nullptr;
}

/// What a contiguous tensor takes. Throws if its rows are not whole blocks.
std::int64_t byte_size(const Shape& shape, DType dtype);
inline std::int64_t byte_size(const Tensor& x) { return byte_size(x.shape(), x.dtype()); }

bool is_packed(const Tensor& x);

/// A contiguous tensor that is not packed, seen in another dtype whose rows take as many bytes.
/// As u8, a quantized tensor has every view and copy.
Tensor reinterpret(const Tensor& x, DType dtype);

}  // namespace wick
