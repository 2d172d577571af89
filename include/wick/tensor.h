#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/export.h"
#include "wick/scalar.h"
#include "wick/shape.h"

namespace wick {

/// A handle to a strided array on a device. Copies and views share their elements.
/// Names and results follow PyTorch; a negative dimension counts from the end.
class WICK_API Tensor {
 public:
  /// No tensor, as for an optional argument that is left out.
  Tensor() = default;
  ~Tensor() = default;

  // The member that a module has registered tells the module what is assigned to it. It stays that
  // member when it is moved, and a copy of it is a plain handle.
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) {}
  Tensor(Tensor&&) noexcept = default;
  Tensor& operator=(Tensor other) {
    impl_ = on_assignment_ ? (*on_assignment_)(other).impl_ : std::move(other.impl_);
    if (!on_assignment_) on_assignment_ = std::move(other.on_assignment_);
    return *this;
  }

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
  /// Drops every dimension of size 1.
  Tensor squeeze() const;
  Tensor unsqueeze(int dim) const;
  /// Repeats dimensions of size 1, and adds leading ones. -1 keeps a size.
  Tensor expand(const Shape& shape) const;
  /// Drops the two dimensions, and appends one along their diagonal.
  Tensor diagonal(std::int64_t offset = 0, int dim1 = 0, int dim2 = 1) const;

  /// A view if the strides allow one, and a copy otherwise.
  Tensor reshape(const Shape& shape) const;

  // Each of these returns the tensor itself if there is nothing to do.

  Tensor flatten(int first = 0, int last = -1) const;
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  /// A contiguous copy.
  Tensor clone() const;

  // In place. The tape follows these, through views too. Outside NoGrad, they throw for a leaf
  // that requires a gradient, and for its views.

  /// Overwrites the elements with those of `source`: broadcast, converted and moved as needed.
  void copy_(const Tensor& source) const;
  void fill_(Scalar value) const;
  void add_(const Operand& other) const;
  void sub_(const Operand& other) const;
  void mul_(const Operand& other) const;
  void div_(const Operand& other) const;

  // Gradients.

  /// Makes this tensor, under all its handles, a leaf that collects a gradient; and returns it.
  Tensor requires_grad_(bool required = true) const;
  /// True for such a leaf, and for what was computed from one.
  bool requires_grad() const;
  /// False only for the result of a recorded op.
  bool is_leaf() const;
  /// Adds the gradient of this tensor to that of each leaf it came from. `gradient` weighs the
  /// elements, and may be left out if there is one. What the tape saved is freed, unless retained.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;
  /// A leaf's gradient so far, or an undefined tensor.
  Tensor grad() const;
  /// An undefined one clears it.
  void set_grad(const Tensor& gradient) const;
  /// A view that requires no gradient.
  Tensor detach() const;

  // Reading waits for the device.

  /// The only element, converted to T.
  template <typename T = float>
  T item() const {
    T value{};
    only_element().read(&value, dtype_of<T>());
    return value;
  }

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
  const Tensor& only_element() const;

  std::shared_ptr<struct TensorImpl> impl_;
  std::unique_ptr<std::function<Tensor(const Tensor&)>> on_assignment_;
};

using Tensors = std::vector<Tensor>;
using TensorMap = std::map<std::string, Tensor, std::less<>>;

/// As in PyTorch, large tensors show only their edges.
WICK_API std::string to_string(const Tensor& x);
WICK_API std::ostream& operator<<(std::ostream& stream, const Tensor& x);

}  // namespace wick
