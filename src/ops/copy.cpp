#include <algorithm>
#include <cstdint>

#include "core/backend.h"
#include "core/change.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/dequantize.h"
#include "ops/fused.h"
#include "ops/in_place.h"

namespace wick {
namespace {

/// Converting on the way to a device takes at most this much of its memory beyond the target.
constexpr std::int64_t kMaxStagingBytes = std::int64_t{64} << 20;

void check_conversion(std::string_view op, DType from, DType to) {
  if (from == to || is_floating_point(from) || is_floating_point(to)) return;
  if (is_for_storage(from) || is_for_storage(to)) {
    fail("{}: cannot convert {} to {}; go through f32, f16 or bf16", op, from, to);
  }
}

void copy_within_device(const Tensor& source, const Tensor& target) {
  Backend& backend = Backend::of(target);
  Tensor input = source;
  if (may_overlap(source, target)) {
    input = Tensor::empty(source.shape(), source.dtype(), source.device());
    backend.copy({source, input});
  }
  backend.copy({broadcast(input, target.shape()), target});
}

/// Moves the bytes of one contiguous tensor into another, on another device.
void transfer(const Tensor& source, const Tensor& target) {
  if (source.device().is_cpu()) {
    Backend::of(target).upload(source.data(), target.data(), byte_size(source));
  } else if (target.device().is_cpu()) {
    Backend::of(source).download(source.data(), target.data(), byte_size(source));
  } else {
    transfer(source.to(Device::cpu()), target);
  }
}

/// Moves a flat tensor piece by piece, and converts each piece on the target's device.
void transfer_and_convert(const Tensor& source, const Tensor& target) {
  const std::int64_t count = source.numel();
  const std::int64_t piece = std::min(count, kMaxStagingBytes / size_of(source.dtype()));
  const Tensor staging = Tensor::empty({piece}, source.dtype(), target.device());
  for (std::int64_t first = 0; first < count; first += piece) {
    const std::int64_t length = std::min(piece, count - first);
    const Tensor staged = staging.narrow(0, 0, length);
    transfer(source.narrow(0, first, length), staged);
    Backend::of(target).copy({staged, target.narrow(0, first, length)});
  }
}

void copy_between_devices(const Tensor& source, const Tensor& target) {
  if (!Backend::of(target).supports(source.dtype())) {
    copy_between_devices(source.to(target.dtype()), target);
  } else if (!target.is_contiguous() || source.numel() != target.numel()) {
    copy_within_device(source.to(target.device()), target);
  } else if (source.dtype() == target.dtype()) {
    transfer(source.contiguous(), target);
  } else {
    transfer_and_convert(source.contiguous().view({-1}), target.view({-1}));
  }
}

/// Blocks are made on the host, and only there does a kernel read them as they are stored.
void copy_quantized(const Tensor& source, const Tensor& target) {
  if (source.dtype() == DType::f64 || target.dtype() == DType::f64) {
    target.copy_(source.to(DType::f32));
  } else if (is_packed(source)) {
    Argument("copy_", "source", source, Accepts::all).shape({kAnySize, kAnySize}, "[rows, in]");
    Argument("copy_", "the target of a packed weight", target).floating();
    target.copy_(fast::embedding(source, arange(source.size(0), DType::i32, source.device()),
                                 target.dtype()));
  } else if (source.dtype() == target.dtype()) {
    Argument("copy_", "source", source, Accepts::all).shape(target.shape(), "the target's shape");
    reinterpret(target, DType::u8).copy_(reinterpret(source, DType::u8));
  } else if (source.device() == target.device() && is_quantized(source.dtype()) &&
             !Backend::of(source).supports(source.dtype())) {
    target.copy_(composed::dequantize(source));
  } else if (target.device().is_cpu() && target.is_contiguous() &&
             source.shape() == target.shape()) {
    Backend::of(target).copy({source.to(Device::cpu()).contiguous(), target});
  } else if (is_quantized(source.dtype())) {
    target.copy_(source.to(Device::cpu()).to(target.dtype()));
  } else {
    target.copy_(source.to(Device::cpu()).expand(target.shape()).to(target.dtype()));
  }
}

void copy_elements(const Tensor& source, const Tensor& target) {
  if (is_quantized(source.dtype()) || is_quantized(target.dtype())) {
    copy_quantized(source, target);
  } else if (source.device() == target.device()) {
    copy_within_device(source, target);
  } else {
    copy_between_devices(source, target);
  }
}

Tensor copied(std::string_view op, const Tensor& x, DType dtype, Device device) {
  Recording step(op, x);
  step.pass_to(x);
  Tensor out = Tensor::empty(x.shape(), dtype, device);
  out.copy_(x);
  return step.result(std::move(out));
}

}  // namespace

void overwrite(std::string_view op, const Tensor& target, const Tensor& source) {
  const Argument written(op, "the target", target, Accepts::all);
  Argument(op, "source", source, Accepts::all).broadcasts_to(target.shape());
  check_conversion(op, source.dtype(), target.dtype());
  if (is_for_storage(target.dtype())) refuse_gradient(op, {source});
  Change change(op, target, source);
  written.writable();
  change.pass_to(source);
  if (target.numel() > 0) copy_elements(source, target);
  change.commit();
}

void Tensor::copy_(const Tensor& source) const { overwrite("copy_", *this, source); }

Tensor Tensor::contiguous() const { return contiguous_as(*this, dtype()); }

Tensor Tensor::clone() const {
  return is_contiguous() ? copied("clone", *this, dtype(), device()) : contiguous();
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  check_conversion("to", this->dtype(), dtype);
  if (is_for_storage(dtype)) refuse_gradient("to", {*this});
  return copied("to", *this, dtype, device());
}

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : copied("to", *this, dtype(), device);
}

const Tensor& Tensor::only_element() const {
  if (numel() != 1) fail("item: the tensor must have one element, but is {}", shape());
  return *this;
}

void Tensor::read(void* values, DType dtype) const {
  check_conversion("to_vector", this->dtype(), dtype);
  const NoGrad unrecorded;
  const std::shared_ptr<void> borrowed(std::shared_ptr<void>(), values);
  wrap_memory(borrowed, shape(), contiguous_strides(shape()), dtype, Device::cpu()).copy_(*this);
}

}  // namespace wick
