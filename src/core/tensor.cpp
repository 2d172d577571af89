#include "wick/tensor.h"

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick {

const TensorImpl& TensorImpl::of(const Tensor& tensor) {
  if (!tensor.impl_) fail("tensor: used before it was given a value");
  return *tensor.impl_;
}

Tensor TensorImpl::make(TensorImpl impl) {
  Tensor tensor;
  tensor.impl_ = std::make_shared<TensorImpl>(std::move(impl));
  return tensor;
}

Tensor wrap_memory(std::shared_ptr<void> memory, const Shape& shape, const Shape& strides,
                   DType dtype, Device device) {
  auto* data = static_cast<std::byte*>(memory.get());
  auto storage = std::make_shared<Storage>(Storage{device, std::move(memory)});
  return TensorImpl::make({std::move(storage), data, shape, strides, dtype});
}

Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides, std::int64_t offset) {
  const TensorImpl& base = TensorImpl::of(x);
  std::byte* data = shape.numel() == 0 ? base.data : base.data + offset * size_of(base.dtype);
  return TensorImpl::make({base.storage, data, shape, strides, base.dtype});
}

void freeze(const Tensor& x) {
  x.device().synchronize();
  TensorImpl::of(x).storage->frozen = true;
}

bool is_frozen(const Tensor& x) { return TensorImpl::of(x).storage->frozen; }

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  auto memory = Backend::of(device).allocate(shape.numel() * size_of(dtype));
  return wrap_memory(std::move(memory), shape, contiguous_strides(shape), dtype, device);
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                          Device device) {
  const std::int64_t needed = shape.numel() * size_of(dtype);
  if (std::ssize(bytes) != needed) {
    fail("from: {} {} takes {} bytes, but got {}", dtype, shape, needed, bytes.size());
  }
  Tensor tensor = empty(shape, dtype, device);
  if (needed > 0) Backend::of(device).upload(bytes.data(), tensor.data(), needed);
  return tensor;
}

const Shape& Tensor::shape() const { return TensorImpl::of(*this).shape; }
const Shape& Tensor::strides() const { return TensorImpl::of(*this).strides; }
DType Tensor::dtype() const { return TensorImpl::of(*this).dtype; }
Device Tensor::device() const { return TensorImpl::of(*this).storage->device; }
void* Tensor::data() const { return TensorImpl::of(*this).data; }

std::int64_t Tensor::size(int dim) const { return shape()[wrap_dim("size", dim, this->dim())]; }
std::int64_t Tensor::stride(int dim) const {
  return strides()[wrap_dim("stride", dim, this->dim())];
}
std::int64_t Tensor::numel() const { return shape().numel(); }

bool Tensor::is_contiguous() const {
  const TensorImpl& self = TensorImpl::of(*this);
  std::int64_t expected = 1;
  for (int d = self.shape.rank() - 1; d >= 0; --d) {
    if (self.shape[d] != 1 && self.strides[d] != expected) return numel() == 0;
    expected *= self.shape[d];
  }
  return true;
}

}  // namespace wick
