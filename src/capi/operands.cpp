#include "capi/operands.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick::capi {
namespace {

constexpr std::int64_t kRowAlignment = 16;
/// Far more elements than any device holds, and few enough that counting bytes cannot overflow.
constexpr double kMaxElements = 0x1p56;

/// From WICK_F32 on.
constexpr std::array kDTypes = {DType::f32,     DType::f16, DType::bf16,
                                DType::f8_e4m3, DType::i32, DType::boolean};

std::uintptr_t address_of(const wick_tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data); }

std::string device_name(const wick_tensor& x) {
  return x.device_type == WICK_CPU ? "cpu" : fmt::format("cuda:{}", x.device_index);
}

/// How many elements lie from the first to the last.
double extent_of(const Shape& shape, const Shape& strides) {
  double extent = 1;
  for (int d = 0; d < shape.rank(); ++d) {
    extent += static_cast<double>(shape[d] - 1) * static_cast<double>(strides[d]);
  }
  return extent;
}

/// Whether each dimension steps over all those with smaller strides, as in any slice or
/// permutation of a contiguous tensor. Then no two elements share an address.
bool is_nested(const Shape& shape, const Shape& strides) {
  for (int d = 0; d < shape.rank(); ++d) {
    std::int64_t within = 0;
    for (int inner = 0; inner < shape.rank(); ++inner) {
      if (inner != d && strides[inner] <= strides[d]) within += (shape[inner] - 1) * strides[inner];
    }
    if (shape[d] > 1 && strides[d] <= within) return false;
  }
  return true;
}

}  // namespace

void Operands::input(std::string_view name, const wick_tensor* given, Layout layout,
                     Tensor& tensor) {
  Operand x{.name = name, .given = given, .tensor = &tensor};
  if (given == nullptr) reject(x, "point to a tensor", "is null");
  read_dtype(x);
  read_sizes(x);
  check_device(x);
  if (x.shape.numel() > 0) check_layout(x, layout);
  operands_.push_back(x);
}

void Operands::optional(std::string_view name, const wick_tensor* given, Layout layout,
                        Tensor& tensor) {
  if (given != nullptr) input(name, given, layout, tensor);
}

void Operands::output(std::string_view name, const wick_tensor* given, Layout layout,
                      Tensor& tensor) {
  input(name, given, layout, tensor);
  if (operands_.back().shape.numel() > 0) check_writable(operands_.back());
}

Device Operands::bind() const {
  const wick_tensor& first = *operands_.front().given;
  const Device device =
      first.device_type == WICK_CPU ? Device::cpu() : Device::cuda(first.device_index);
  for (const Operand& x : operands_) {
    const std::shared_ptr<void> borrowed(std::shared_ptr<void>(), x.given->data);
    *x.tensor = wrap_memory(borrowed, x.shape, x.strides, x.dtype, device);
  }
  return device;
}

void Operands::reject(const Operand& x, std::string_view requirement,
                      std::string_view finding) const {
  fail("{}: {} must {}, but {}", op_, x.name, requirement, finding);
}

void Operands::read_dtype(Operand& x) const {
  const std::int32_t code = x.given->dtype;
  if (code < WICK_F32 || code - WICK_F32 >= std::ssize(kDTypes)) {
    reject(x, "have a dtype from WICK_F32 to WICK_BOOL", fmt::format("has {}", code));
  }
  x.dtype = kDTypes[code - WICK_F32];
}

void Operands::read_sizes(Operand& x) const {
  const wick_tensor& given = *x.given;
  if (given.rank < 0 || given.rank > Shape::kMaxRank) {
    reject(x, fmt::format("have a rank from 0 to {}", Shape::kMaxRank),
           fmt::format("has {}", given.rank));
  }
  if (given.rank > 0 && given.shape == nullptr) reject(x, "have a shape", "has null");
  const auto rank = static_cast<std::size_t>(given.rank);
  x.shape = Shape(std::span(given.shape, rank));
  double elements = 1;
  for (const std::int64_t size : x.shape) elements *= std::max(static_cast<double>(size), 1.0);
  const auto is_negative = [](std::int64_t value) { return value < 0; };
  if (std::ranges::any_of(x.shape, is_negative) || elements > kMaxElements) {
    reject(x, "have sizes of 0 or more that fit in memory", fmt::format("is {}", x.shape));
  }
  x.strides = contiguous_strides(x.shape);
  if (given.strides == nullptr || x.shape.numel() == 0) return;
  const Shape strides(std::span(given.strides, rank));
  // A dimension of size 1 takes no step, and its stride may be anything.
  for (int d = 0; d < given.rank; ++d) {
    if (x.shape[d] > 1) x.strides[d] = strides[d];
  }
  if (std::ranges::any_of(x.strides, is_negative) || extent_of(x.shape, x.strides) > kMaxElements) {
    reject(x, "have strides of 0 or more that fit in memory", fmt::format("has {}", strides));
  }
}

void Operands::check_device(const Operand& x) const {
  const wick_tensor& given = *x.given;
  const bool known = given.device_type == WICK_CPU
                         ? given.device_index == 0
                         : given.device_type == WICK_CUDA && given.device_index >= 0;
  if (!known) {
    reject(x, "be on WICK_CPU with index 0, or on WICK_CUDA with an index of 0 or more",
           fmt::format("has device type {} and index {}", given.device_type, given.device_index));
  }
  if (operands_.empty()) return;
  const wick_tensor& first = *operands_.front().given;
  if (given.device_type != first.device_type || given.device_index != first.device_index) {
    reject(x, fmt::format("be on {} like {}", device_name(first), operands_.front().name),
           fmt::format("is on {}", device_name(given)));
  }
}

void Operands::check_layout(const Operand& x, Layout layout) const {
  if (x.given->data == nullptr) reject(x, "have data", "has null");
  const std::int64_t size = size_of(x.dtype);
  const bool in_vectors = layout == Layout::rows && x.given->device_type == WICK_CUDA && size < 4;
  const std::int64_t alignment = in_vectors ? kRowAlignment : size;
  if (const std::uintptr_t past = address_of(*x.given) % alignment; past != 0) {
    reject(x, fmt::format("be aligned to {} bytes", alignment), fmt::format("is off by {}", past));
  }
  const auto reject_strides = [&](std::string_view requirement) {
    reject(x, requirement, fmt::format("is {} {} with strides {}", x.dtype, x.shape, x.strides));
  };
  if (layout == Layout::contiguous && x.strides != contiguous_strides(x.shape)) {
    reject_strides("be contiguous");
  }
  const int last = x.shape.rank() - 1;
  if (layout != Layout::rows || last < 0) return;
  if (x.strides[last] != 1) reject_strides("have a last stride of 1");
  for (int d = 0; d < last; ++d) {
    if (x.shape[d] > 1 && x.strides[d] * size % alignment != 0) {
      reject_strides(fmt::format("have rows that start on {} bytes", alignment));
    }
  }
}

void Operands::check_writable(const Operand& x) const {
  if (!is_nested(x.shape, x.strides)) {
    reject(x, "not overlap itself", fmt::format("is {} with strides {}", x.shape, x.strides));
  }
  // Tensors with gaps may be interleaved, as slices of one buffer are, so of such a tensor only the
  // first element is certain to be its own.
  const auto certain_bytes = [](const Operand& y) {
    const std::int64_t count = y.shape.numel();
    const bool solid = extent_of(y.shape, y.strides) == static_cast<double>(count);
    const std::uintptr_t begin = address_of(*y.given);
    return std::pair(begin, begin + (solid ? count : 1) * size_of(y.dtype));
  };
  const auto [begin, end] = certain_bytes(x);
  for (const Operand& other : operands_) {
    if (&other == &x || other.shape.numel() == 0) continue;
    if (const auto [from, to] = certain_bytes(other); begin < to && from < end) {
      reject(x, "have memory of its own", fmt::format("overlaps {}", other.name));
    }
  }
}

}  // namespace wick::capi
