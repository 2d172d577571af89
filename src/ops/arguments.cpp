#include "ops/arguments.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/float_format.h"

namespace wick {
namespace {

/// The product of the sizes in [first, last).
std::int64_t product(const Shape& shape, int first, int last) {
  std::int64_t result = 1;
  for (int d = first; d < last; ++d) result *= shape[d];
  return result;
}

std::string describe_pattern(const Shape& pattern) {
  std::string text;
  for (const std::int64_t size : pattern) {
    if (!text.empty()) text += ", ";
    text += size == kAnySize ? "any" : std::to_string(size);
  }
  return "[" + text + "]";
}

}  // namespace

Argument::Argument(std::string_view op, std::string_view name, const Tensor& tensor,
                   Accepts accepts)
    : op_(op), name_(name), tensor_(&tensor) {
  if (!tensor.defined()) reject("be a tensor", "is undefined");
  const DType dtype = tensor.dtype();
  if (!is_for_storage(dtype) || accepts == Accepts::all) return;
  if (accepts != (is_quantized(dtype) ? Accepts::quantized : Accepts::fp8)) {
    reject("be converted to f32, f16 or bf16 first",
           fmt::format("is {}, which is only for storage", dtype));
  }
}

void Argument::reject(std::string_view requirement, std::string_view finding) const {
  fail("{}: {} must {}, but {}", op_, name_, requirement, finding);
}

const Argument& Argument::dtype_in(std::initializer_list<DType> expected) const {
  if (std::ranges::find(expected, tensor_->dtype()) != expected.end()) return *this;
  std::string requirement = "be ";
  for (const DType& dtype : expected) {
    if (&dtype != expected.begin()) requirement += &dtype + 1 == expected.end() ? " or " : ", ";
    requirement += to_string(dtype);
  }
  reject(requirement, fmt::format("is {}", tensor_->dtype()));
}

const Argument& Argument::parameter_for(DType activations) const {
  if (is_quantized(tensor_->dtype()) && activations != DType::f64) return *this;
  return activations == DType::f32 ? floating() : dtype(activations);
}

const Argument& Argument::min_rank(int rank) const {
  if (tensor_->dim() >= rank) return *this;
  reject(fmt::format("have {} or more dimensions", rank), fmt::format("is {}", tensor_->shape()));
}

const Argument& Argument::shape(const Shape& expected, std::string_view meaning) const {
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return wanted == kAnySize || size == wanted;
  };
  if (std::ranges::equal(tensor_->shape(), expected, fits)) return *this;
  std::string requirement = fmt::format("be {}", meaning);
  if (std::ranges::count(expected, kAnySize) < expected.rank()) {
    requirement += " = " + describe_pattern(expected);
  }
  reject(requirement, fmt::format("is {}", tensor_->shape()));
}

const Argument& Argument::broadcasts_to(const Shape& target) const {
  const Shape& sizes = tensor_->shape();
  const int added = target.rank() - sizes.rank();
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return size == 1 || size == wanted;
  };
  if (added >= 0 && std::equal(sizes.begin(), sizes.end(), target.begin() + added, fits)) {
    return *this;
  }
  reject(fmt::format("broadcast to {}", target), fmt::format("is {}", sizes));
}

const Argument& Argument::contiguous() const {
  if (tensor_->is_contiguous()) return *this;
  reject("be contiguous",
         fmt::format("is {} with strides {}", tensor_->shape(), tensor_->strides()));
}

const Argument& Argument::dense_rows() const {
  if (tensor_->stride(-1) == 1 || tensor_->size(-1) <= 1 || tensor_->numel() == 0) return *this;
  reject("have a last stride of 1", fmt::format("has strides {}", tensor_->strides()));
}

const Argument& Argument::writable() const {
  if (is_recorded(*tensor_)) {
    reject("require no gradient, since the op has none", "does; detach it, or use no_grad");
  }
  if (is_frozen(*tensor_)) reject("be writable", "is a frozen weight");
  if (is_expanded(*tensor_)) {
    reject("be writable",
           fmt::format("is expanded: {} with strides {}", tensor_->shape(), tensor_->strides()));
  }
  TensorImpl::of(*tensor_).storage->version.fetch_add(1, std::memory_order_relaxed);
  return *this;
}

Argument Arguments::operator()(std::string_view name, const Tensor& tensor, Accepts accepts) {
  const Argument argument(op_, name, tensor, accepts);
  if (first_ == nullptr) {
    first_name_ = name;
    first_ = &tensor;
  } else if (tensor.device() != first_->device()) {
    argument.reject(fmt::format("be on {} like {}", first_->device().name(), first_name_),
                    fmt::format("is on {}", tensor.device().name()));
  }
  return argument;
}

int wrap_dim_of(std::string_view op, const Tensor& x, std::int64_t dim) {
  return x.dim() == 0 && (dim == 0 || dim == -1) ? 0 : wrap_dim(op, dim, x.dim());
}

Scalar checked_element(std::string_view op, Scalar value, DType dtype) {
  if (is_for_storage(dtype)) {
    fail("{}: dtype cannot be {}, which is only for storage; convert from a float dtype", op,
         dtype);
  }
  if (dtype == DType::boolean) return value.real() != 0;
  if (is_floating_point(dtype) ? !FloatFormat::of(dtype).overflows(value.real())
                               : dtype == DType::i64 && value.is_integer()) {
    return value;
  }
  const double whole = std::trunc(value.real());
  const double end = dtype == DType::u8 ? 0x1p8 : dtype == DType::i32 ? 0x1p31 : 0x1p63;
  const bool fits =
      !is_floating_point(dtype) && whole >= (dtype == DType::u8 ? 0 : -end) && whole < end;
  if (!fits) fail("{}: value must fit in {}, but is {}", op, dtype, value.real());
  return static_cast<std::int64_t>(whole);
}

Device device_with_f64(Device device) {
  return Backend::of(device).supports(DType::f64) ? device : Device::cpu();
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : as_strided(x, shape, broadcast_strides(x, shape));
}

Tensor fold_around(const Tensor& x, int dim) {
  const Shape& sizes = x.shape();
  const Shape folded = {product(sizes, 0, dim), sizes.rank() == 0 ? 1 : sizes[dim],
                        product(sizes, dim + 1, sizes.rank())};
  return x.contiguous().view(folded);
}

Tensor with_dense_rows(const Tensor& x) {
  const int last = x.dim() - 1;
  if (x.strides()[last] == 1) return x;
  if (x.shape()[last] > 1) return x.contiguous();
  return x.shape()[last] == 1 ? x.squeeze(last).unsqueeze(last) : x.view(x.shape());
}

Tensor as_rows(const Tensor& x) {
  const int last = x.dim() - 1;
  if (last == 1) return with_dense_rows(x);
  return with_dense_rows(x.reshape({product(x.shape(), 0, last), x.shape()[last]}));
}

Tensor contiguous_as(const Tensor& x, DType dtype) {
  if (!x.defined() || (x.dtype() == dtype && x.is_contiguous())) return x;
  Recording step("contiguous", x);
  step.pass_to(x);
  Tensor out = Tensor::empty(x.shape(), dtype, x.device());
  if (out.numel() > 0) Backend::of(x).copy({x, out});
  return step.result(std::move(out));
}

}  // namespace wick
