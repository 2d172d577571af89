#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// Short vectors with C++'s operators, lane by lane. GCC and Clang have them built in. For other
// compilers, and for tests with WICK_PLAIN_VECTORS, they are arrays, which is slower.
//
// Files with different instruction sets include this, so nothing here has external linkage.
namespace wick::cpu {
namespace {

#if defined(__GNUC__) && !defined(WICK_PLAIN_VECTORS)

template <typename T, int kCount>
struct BuiltInVector {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <typename T, int kCount>
using Vector = typename BuiltInVector<T, kCount>::Type;

template <typename To, typename From>
To convert_lanes(From from) {
  return __builtin_convertvector(from, To);
}

/// `mask` is the result of a comparison.
template <typename Mask, typename V>
V blend(Mask mask, V chosen, V otherwise) {
  return mask ? chosen : otherwise;
}

#else

template <typename T, int kCount>
struct Vector {
  using Lane = T;
  static constexpr int kSize = kCount;

  T operator[](int lane) const { return lanes[lane]; }
  T& operator[](int lane) { return lanes[lane]; }

  T lanes[kCount];
};

template <typename V, typename Function>
V from_lanes(Function lane) {
  V result;
  for (int i = 0; i < V::kSize; ++i) result[i] = static_cast<typename V::Lane>(lane(i));
  return result;
}

template <typename To, typename From>
To convert_lanes(From from) {
  return from_lanes<To>([&](int i) { return from[i]; });
}

template <typename Mask, typename V>
V blend(Mask mask, V chosen, V otherwise) {
  return from_lanes<V>([&](int i) { return mask[i] != 0 ? chosen[i] : otherwise[i]; });
}

template <typename T, int kCount>
Vector<T, kCount> operator-(Vector<T, kCount> a) {
  return from_lanes<Vector<T, kCount>>([&](int i) { return -a[i]; });
}

// Either operand may be a number. A comparison gives -1 where it holds.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_LANEWISE(op, Result, sign)                                                   \
  template <typename T, int kCount>                                                       \
  Vector<Result, kCount> operator op(Vector<T, kCount> a, Vector<T, kCount> b) {          \
    return from_lanes<Vector<Result, kCount>>([&](int i) { return sign(a[i] op b[i]); }); \
  }                                                                                       \
  template <typename T, int kCount>                                                       \
  Vector<Result, kCount> operator op(Vector<T, kCount> a, std::type_identity_t<T> b) {    \
    return a op from_lanes<Vector<T, kCount>>([&](int) { return b; });                    \
  }                                                                                       \
  template <typename T, int kCount>                                                       \
  Vector<Result, kCount> operator op(std::type_identity_t<T> a, Vector<T, kCount> b) {    \
    return from_lanes<Vector<T, kCount>>([&](int) { return a; }) op b;                    \
  }
// NOLINTEND(bugprone-macro-parentheses)
WICK_LANEWISE(+, T, +)
WICK_LANEWISE(-, T, +)
WICK_LANEWISE(*, T, +)
WICK_LANEWISE(/, T, +)
WICK_LANEWISE(&, T, +)
WICK_LANEWISE(|, T, +)
WICK_LANEWISE(^, T, +)
WICK_LANEWISE(<<, T, +)
WICK_LANEWISE(>>, T, +)
WICK_LANEWISE(<, std::int32_t, -int)
WICK_LANEWISE(>, std::int32_t, -int)
WICK_LANEWISE(>=, std::int32_t, -int)
#undef WICK_LANEWISE

template <typename T, int kCount>
void operator+=(Vector<T, kCount>& a, Vector<T, kCount> b) {
  a = a + b;
}

template <typename T, int kCount>
void operator-=(Vector<T, kCount>& a, Vector<T, kCount> b) {
  a = a - b;
}

#endif

}  // namespace
}  // namespace wick::cpu
