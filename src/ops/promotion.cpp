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

DType own_dtype(const Operand& x) {
  if (x.tensor() != nullptr) return x.tensor()->dtype();
  return x.number().is_integer() ? DType::i64 : DType::f32;
}

int standing_of(const Operand& x) {
  if (x.tensor() == nullptr) return 0;
  return x.tensor()->dim() == 0 ? 1 : 2;
}

}  // namespace

DType promote(DType a, DType b) {
  if (kind_of(a) != kind_of(b)) return promote_unequal(a, b);
  if (a == b) return a;
  if (size_of(a) == size_of(b)) return DType::f32;  // f16 and bf16.
  return size_of(a) > size_of(b) ? a : b;
}

DType result_dtype(const Operand& a, const Operand& b) {
  const int lead = standing_of(a) - standing_of(b);
  if (lead == 0) return promote(own_dtype(a), own_dtype(b));
  return promote_unequal(own_dtype(lead > 0 ? a : b), own_dtype(lead > 0 ? b : a));
}

bool can_hold(DType target, DType result) { return kind_of(result) <= kind_of(target); }

}  // namespace wick
