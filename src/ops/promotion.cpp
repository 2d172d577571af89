#include "ops/promotion.h"

namespace wick {
namespace {

enum class Kind : std::uint8_t { boolean, integer, floating };

Kind kind_of(DType dtype) {
  if (dtype == DType::boolean) return Kind::boolean;
  return is_floating_point(dtype) ? Kind::floating : Kind::integer;
}

DType promote_unequal(DType strong, DType weak) {
  return kind_of(weak) > kind_of(strong) ? weak : strong;
}

}  // namespace

DType promote(DType a, DType b) {
  if (kind_of(a) != kind_of(b)) return promote_unequal(a, b);
  if (a == b) return a;
  if (is_floating_point(a)) return DType::f32;
  return size_of(a) > size_of(b) ? a : b;
}

DType result_dtype(const Tensor& a, const Tensor& b) {
  if (a.dim() > 0 && b.dim() == 0) return promote_unequal(a.dtype(), b.dtype());
  if (b.dim() > 0 && a.dim() == 0) return promote_unequal(b.dtype(), a.dtype());
  return promote(a.dtype(), b.dtype());
}

DType result_dtype(const Tensor& a, Scalar b) {
  return promote_unequal(a.dtype(), b.is_integer() ? DType::i64 : DType::f32);
}

}  // namespace wick
