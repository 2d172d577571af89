#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/shape.h"

namespace wick {

/// A handle to a strided array on a device. Copies and views share their elements.
/// Names and results follow PyTorch; a negative dimension counts from the end.
class Tensor {
 public:
  /// No tensor, as for an optional argument that is left out.
  Tensor() = default;

  /// Uninitialized elements.
  static Tensor empty(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());

  /// A copy of `values`, in row-major order.
  template <typename T>
  static Tensor from(const std::vector<T>& values, const Shape& shape,
                     Device device = Device::cpu()) {
    return from_bytes(std::as_bytes(std::span(values)), shape, dtype_of<T>(), device);
  }
  static Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                           Device device = Device::cpu());

  bool defined() const { return impl_ != nullptr; }
  const Shape& shape() const;
  /// In elements.
  const Shape& strides() const;
  DType dtype() const;
  Device device() const;
  int dim() const { return shape().rank(); }
  std::int64_t size(int dim) const;
  std::int64_t stride(int dim) const;
  std::int64_t numel() const;
  bool is_contiguous() const;
  /// The first element's address on the tensor's device.
  void* data() const;

  // Views.

  /// One size may be -1. Throws where the strides allow no view; `reshape` copies then.
  Tensor view(const Shape& shape) const;
  Tensor permute(const Shape& dims) const;
  Tensor transpose(int dim0, int dim1) const;
  Tensor narrow(int dim, std::int64_t start, std::int64_t length) const;
  /// Python's `start:end:step`, for a positive step.
  Tensor slice(int dim, std::int64_t start, std::int64_t end, std::int64_t step = 1) const;
  Tensor select(int dim, std::int64_t index) const;
  Tensor squeeze(int dim) const;
  Tensor unsqueeze(int dim) const;
  /// Repeats dimensions of size 1, and adds leading ones. -1 keeps a size.
  Tensor expand(const Shape& shape) const;

  // Each of these returns a view, or the tensor itself, if it can, and a copy otherwise.

  Tensor reshape(const Shape& shape) const;
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  /// Overwrites the elements with those of `source`: broadcast, converted and moved as needed.
  void copy_(const Tensor& source) const;

  /// The elements in row-major order, converted to T.
  template <typename T>
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(numel()));
    read(values.data(), dtype_of<T>());
    return values;
  }

 private:
  friend struct TensorImpl;
  void read(void* values, DType dtype) const;

  std::shared_ptr<struct TensorImpl> impl_;
};

}  // namespace wick
