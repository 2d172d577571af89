#include "wick/tensor.h"

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

Tensor whole_rows(const Tensor& x, const Shape& shape, const Shape& strides, std::int64_t offset) {
  const TensorImpl& base = TensorImpl::of(x);
  Tensor view = TensorImpl::make(base.storage, base.data, shape, strides, base.dtype);
  if (base.storage->packed && (shape != base.shape || !view.is_contiguous())) {
    fail("view: a weight that is packed for {} has no views", x.device().name());
  }
  if (view.dim() == 0 || view.size(-1) != x.size(-1) || !view.is_contiguous()) {
    fail(
        "view: a {} tensor keeps its rows whole and in order, so {} cannot be seen as {} with "
        "strides {}; convert it to f32, f16 or bf16 first",
        base.dtype, base.shape, shape, strides);
  }
  const std::int64_t skipped = shape.numel() == 0 ? 0 : byte_size({offset}, base.dtype);
  return TensorImpl::make(base.storage, base.data + skipped, shape, strides, base.dtype);
}

void require_f64(const Backend& backend) {
  if (backend.supports(DType::f64)) return;
  fail("{} has no f64; convert to f32 first, or use the CPU", backend.name());
}

}  // namespace

void TensorImpl::fail_undefined() { fail("tensor: used before it was given a value"); }

Tensor TensorImpl::make(std::shared_ptr<Storage> storage, std::byte* data, const Shape& shape,
                        const Shape& strides, DType dtype) {
  Tensor tensor;
  tensor.impl_ = std::make_shared<TensorImpl>(std::move(storage), data, shape, strides, dtype);
  return tensor;
}

Tensor TensorImpl::watched(Tensor x, std::function<Tensor(const Tensor&)> on_assignment) {
  x.on_assignment_ = std::make_unique<decltype(on_assignment)>(
      [notify = std::move(on_assignment)](const Tensor& given) mutable {
        if (!given.on_assignment_) return notify(given);
        // A variable that is reused for another watched handle becomes that one.
        notify = *given.on_assignment_;
        return given;
      });
  return x;
}

Tensor wrap_memory(std::shared_ptr<void> memory, const Shape& shape, const Shape& strides,
                   DType dtype, Device device) {
  auto* data = static_cast<std::byte*>(memory.get());
  auto storage = std::make_shared<Storage>(device, std::move(memory));
  return TensorImpl::make(std::move(storage), data, shape, strides, dtype);
}

Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides, std::int64_t offset) {
  const TensorImpl& base = TensorImpl::of(x);
  if (is_quantized(base.dtype) || base.storage->packed)
    return whole_rows(x, shape, strides, offset);
  const bool moves = offset != 0 && shape.numel() > 0;
  std::byte* data = moves ? base.data + offset * size_of(base.dtype) : base.data;
  return TensorImpl::make(base.storage, data, shape, strides, base.dtype);
}

Tensor unwatched(const Tensor& x) {
  Tensor alias = x.detach();
  std::shared_ptr<Storage>& storage = TensorImpl::edit(alias).storage;
  if (storage->frozen) return alias;
  std::shared_ptr<Storage> lender = storage->lender.lock();
  if (!lender) lender = storage;
  storage = std::make_shared<Storage>(lender->device, lender->memory);
  storage->lender = lender;
  ++storage->loans;
  ++lender->loans;
  return alias;
}

void freeze(const Tensor& x) {
  x.device().synchronize();
  TensorImpl::of(x).storage->frozen = true;
}

bool is_frozen(const Tensor& x) { return TensorImpl::of(x).storage->frozen; }

bool is_packed(const Tensor& x) { return TensorImpl::of(x).storage->packed; }

Tensor expert_of(const Tensor& experts, std::int64_t expert) {
  if (!is_packed(experts)) return experts.select(0, expert);
  const TensorImpl& all = TensorImpl::of(experts);
  std::byte* const data = all.data + expert * Backend::of(experts).expert_bytes(experts);
  const Shape shape = {experts.size(-2), experts.size(-1)};
  return TensorImpl::make(all.storage, data, shape, contiguous_strides(shape), all.dtype);
}

Tensor reinterpret(const Tensor& x, DType dtype) {
  const TensorImpl& base = TensorImpl::of(x);
  if (!is_quantized(base.dtype) && !is_quantized(dtype) && !is_packed(x) &&
      size_of(base.dtype) == size_of(dtype)) {
    return TensorImpl::make(base.storage, base.data, base.shape, base.strides, dtype);
  }
  const std::int64_t row_bytes = byte_size({x.size(-1)}, base.dtype);
  if (is_packed(x) || !x.is_contiguous() || row_bytes % size_of(dtype) != 0) {
    fail("reinterpret: cannot see this {} {} as {}", base.dtype, base.shape, dtype);
  }
  Shape shape = base.shape;
  shape[x.dim() - 1] = row_bytes / size_of(dtype) * block_size(dtype);
  return TensorImpl::make(base.storage, base.data, shape, contiguous_strides(shape), dtype);
}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  Backend& backend = Backend::of(device);
  if (dtype == DType::f64) require_f64(backend);
  return wrap_memory(backend.allocate(byte_size(shape, dtype)), shape, contiguous_strides(shape),
                     dtype, device);
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                          Device device) {
  const std::int64_t needed = byte_size(shape, dtype);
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

// Unlike Shape's, it needs no checks: those were made with the tensor.
std::int64_t Tensor::numel() const {
  std::uint64_t count = 1;
  for (const std::int64_t size : shape()) count *= static_cast<std::uint64_t>(size);
  return static_cast<std::int64_t>(count);
}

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
