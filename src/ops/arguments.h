#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "wick/tensor.h"

// Checking an op's arguments, and putting them in the forms that kernels take.
namespace wick {

/// In an expected shape, stands for any size.
constexpr std::int64_t kAnySize = -1;

/// Few ops take f8_e4m3 or a quantized dtype, so an argument is refused in them unless its op says
/// otherwise.
enum class Accepts : std::uint8_t { plain, fp8, quantized, all };

/// One defined argument. Each method throws, naming the op and the argument, unless it holds.
class Argument {
 public:
  Argument(std::string_view op, std::string_view name, const Tensor& tensor,
           Accepts accepts = Accepts::plain);

  const Argument& dtype(DType expected) const { return dtype_in({expected}); }
  const Argument& dtype_in(std::initializer_list<DType> expected) const;
  /// As fused kernels take it.
  const Argument& floating() const { return dtype_in({DType::f32, DType::f16, DType::bf16}); }
  const Argument& real() const {
    return dtype_in({DType::f32, DType::f16, DType::bf16, DType::f64});
  }
  const Argument& number() const {
    return dtype_in(
        {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i64, DType::i32, DType::u8});
  }
  const Argument& integral() const {
    return dtype_in({DType::i64, DType::i32, DType::u8, DType::boolean});
  }
  /// Has the activations' dtype, any float dtype beside f32 activations, or a quantized one.
  const Argument& parameter_for(DType activations) const;
  const Argument& min_rank(int rank) const;
  /// `meaning` names the dimensions, as in "[tokens, heads]".
  const Argument& shape(const Shape& expected, std::string_view meaning) const;
  const Argument& broadcasts_to(const Shape& target) const;
  const Argument& contiguous() const;
  const Argument& dense_rows() const;
  /// Is neither frozen nor expanded, and outside a `Change` requires no gradient. This also tells
  /// the tape that what it has saved of the tensor is lost.
  const Argument& writable() const;

  /// Throws "op: name must <requirement>, but <finding>".
  [[noreturn]] void reject(std::string_view requirement, std::string_view finding) const;

 private:
  std::string_view op_;
  std::string_view name_;
  const Tensor* tensor_;
};

/// The arguments of one call, which all have to be on one device:
///
///   Arguments check("norm");
///   check("x", x).floating();
///   check("weight", weight).dtype(x.dtype());
class Arguments {
 public:
  explicit Arguments(std::string_view op, Accepts accepts = Accepts::plain)
      : op_(op), accepts_(accepts) {}

  Argument operator()(std::string_view name, const Tensor& tensor) {
    return (*this)(name, tensor, accepts_);
  }
  Argument operator()(std::string_view name, const Tensor& tensor, Accepts accepts);
  std::string_view op() const { return op_; }

 private:
  std::string_view op_;
  Accepts accepts_;
  std::string_view first_name_;
  const Tensor* first_ = nullptr;
};

/// Like wrap_dim, except that a zero-dimensional x accepts 0 and -1.
int wrap_dim_of(std::string_view op, const Tensor& x, std::int64_t dim);

/// `value` as an element of `dtype`. It has to fit, but integers drop the fraction.
Scalar checked_element(std::string_view op, Scalar value, DType dtype);

inline Tensor empty_like(const Tensor& x) {
  return Tensor::empty(x.shape(), x.dtype(), x.device());
}

/// For what has to be worked out in f64: the device itself if it can, and else the CPU.
Device device_with_f64(Device device);

/// A kernel's operand in a shape that it broadcasts to. Unlike `expand`, it is neither checked nor
/// known to the tape, and may be x itself.
Tensor broadcast(const Tensor& x, const Shape& shape);

/// x as a contiguous [outer, size of `dim`, inner].
Tensor fold_around(const Tensor& x, int dim);

/// x with a last stride of 1, copied only if it has to be.
Tensor with_dense_rows(const Tensor& x);

/// [..., n] as [rows, n], with dense rows.
Tensor as_rows(const Tensor& x);

/// x contiguous and in `dtype`, in at most one copy. An undefined x stays undefined.
Tensor contiguous_as(const Tensor& x, DType dtype);

}  // namespace wick
