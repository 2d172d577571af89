#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "wick/tensor.h"

// Checking an op's arguments, and putting them in the forms that kernels take.
namespace wick {

/// In an expected shape, stands for any size.
constexpr std::int64_t kAnySize = -1;

/// Few ops take f8_e4m3, so an argument is refused in that dtype unless its op says otherwise.
enum class Fp8 : std::uint8_t { refused, accepted };

/// One defined argument. Each method throws, naming the op and the argument, unless it holds.
class Argument {
 public:
  Argument(std::string_view op, std::string_view name, const Tensor& tensor,
           Fp8 fp8 = Fp8::refused);

  const Argument& dtype(DType expected) const { return dtype_in({expected}); }
  const Argument& dtype_in(std::initializer_list<DType> expected) const;
  const Argument& floating() const { return dtype_in({DType::f32, DType::f16, DType::bf16}); }
  /// Has the activations' dtype, or any float dtype beside f32 activations.
  const Argument& parameter_for(DType activations) const;
  const Argument& min_rank(int rank) const;
  /// `meaning` names the dimensions, as in "[tokens, heads]".
  const Argument& shape(const Shape& expected, std::string_view meaning) const;
  const Argument& broadcasts_to(const Shape& target) const;
  const Argument& contiguous() const;
  const Argument& dense_rows() const;
  /// Is neither frozen nor expanded.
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
  explicit Arguments(std::string_view op, Fp8 fp8 = Fp8::refused) : op_(op), fp8_(fp8) {}

  Argument operator()(std::string_view name, const Tensor& tensor);
  std::string_view op() const { return op_; }

 private:
  std::string_view op_;
  Fp8 fp8_;
  std::string_view first_name_;
  const Tensor* first_ = nullptr;
};

/// Like wrap_dim, except that a zero-dimensional x accepts 0 and -1.
int wrap_dim_of(std::string_view op, const Tensor& x, int dim);

/// x as a contiguous [outer, size of `dim`, inner].
Tensor fold_around(const Tensor& x, int dim);

/// x with a last stride of 1, copied only if it has to be.
Tensor with_dense_rows(const Tensor& x);

/// [..., n] as [rows, n], with dense rows.
Tensor as_rows(const Tensor& x);

/// x contiguous and in `dtype`, in at most one copy. An undefined x stays undefined.
Tensor contiguous_as(const Tensor& x, DType dtype);

}  // namespace wick
