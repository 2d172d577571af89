#include "backends/cpu/elements.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "backends/cpu/fp8.h"

namespace wick::cpu {
namespace {

template <typename From, typename To, typename Convert>
void convert(const void* from, Index from_step, Index n, void* to, Index to_step, Convert cast) {
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<To*>(to);
  for (Index i = 0; i < n; ++i) target[i * to_step] = static_cast<To>(cast(source[i * from_step]));
}

constexpr auto kSame = [](auto value) { return value; };
constexpr auto kIsNonzero = [](auto value) { return value != 0; };

/// Rounds toward zero. C++ leaves NaN and overflow undefined; they give the lowest integer, as
/// x86 and so PyTorch do.
template <typename Integer>
constexpr auto kTruncate = []<typename Real>(Real value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  constexpr auto kBound = static_cast<Real>(kLowest);
  return value >= kBound && value < -kBound ? static_cast<Integer>(value) : kLowest;
};

template <typename T>
void move_as(const Elements& from, Index n, const Elements& to) {
  // Copying bytes keeps the types of the elements out of it.
  using Bytes = std::array<std::byte, sizeof(T)>;
  convert<Bytes, Bytes>(from.data, from.step, n, to.data, to.step, kSame);
}

/// `like`, but dense and in `buffer`.
Elements staged(Elements like, void* buffer) {
  like.data = static_cast<std::byte*>(buffer);
  like.step = 1;
  return like;
}

void write_floats(const float* values, Index n, const Elements& to) {
  if (to.step == 1) return kernels().narrow(values, n, to.dtype, to.data);
  float buffer[kChunk];
  for (Index i = 0; i < n; i += kChunk) {
    const Index count = std::min(kChunk, n - i);
    kernels().narrow(values + i, count, to.dtype, buffer);
    move_elements(staged(to, buffer), count, to + i * to.step);
  }
}

template <typename T>
void write_as_any(const T* values, Index n, const Elements& to) {
  if (values == to.array_or<T>(nullptr)) return;
  const auto store = [&]<typename To>(To, auto cast) {
    convert<T, To>(values, 1, n, to.data, to.step, cast);
  };
  const auto store_integer = [&]<typename To>(To zero, [[maybe_unused]] auto truncate) {
    if constexpr (std::is_integral_v<T>) {
      store(zero, kSame);
    } else {
      store(zero, truncate);
    }
  };
  switch (to.dtype) {
    case DType::f64: return store(double{}, kSame);
    case DType::i64: return store_integer(Index{}, kTruncate<Index>);
    case DType::i32: return store_integer(std::int32_t{}, kTruncate<std::int32_t>);
    case DType::u8: return store_integer(std::uint8_t{}, kTruncate<Index>);
    case DType::boolean: return store(std::uint8_t{}, kIsNonzero);
    default: break;
  }
  if constexpr (std::is_same_v<T, float>) {
    to.dtype == DType::f8_e4m3 ? store(std::uint8_t{}, fp8::narrow) : write_floats(values, n, to);
  } else {
    float buffer[kChunk];
    for (Index i = 0; i < n; i += kChunk) {
      const Index count = std::min(kChunk, n - i);
      convert<T, float>(values + i, 1, count, buffer, 1, kSame);
      write(buffer, count, to + i * to.step);
    }
  }
}

}  // namespace

void move_elements(const Elements& from, Index n, const Elements& to) {
  if (from.step == 1 && to.step == 1) {
    std::memmove(to.data, from.data, n * to.size);
    return;
  }
  switch (to.size) {
    case 1: return move_as<std::uint8_t>(from, n, to);
    case 2: return move_as<std::uint16_t>(from, n, to);
    case 4: return move_as<std::uint32_t>(from, n, to);
    default: return move_as<std::uint64_t>(from, n, to);
  }
}

void read_into(const Elements& from, Index n, float* out) {
  if (from.dtype == DType::f8_e4m3) {
    return convert<std::uint8_t, float>(from.data, from.step, n, out, 1, fp8::widen);
  }
  const auto widen = [&](const void* dense, Index count, float* to) {
    kernels().widen({dense, from.dtype, 0}, 1, count, {to, 0});
  };
  if (from.step == 1) return widen(from.data, n, out);
  if (from.step == 0) {
    float value = 0;
    widen(from.data, 1, &value);
    return kernels().fill(value, n, out);
  }
  float buffer[kChunk];
  for (Index i = 0; i < n; i += kChunk) {
    const Index count = std::min(kChunk, n - i);
    move_elements(from + i * from.step, count, staged(from, buffer));
    widen(buffer, count, out + i);
  }
}

void read_into(const Elements& from, Index n, double* out) {
  convert<double, double>(from.data, from.step, n, out, 1, kSame);
}

void read_into(const Elements& from, Index n, Index* out) {
  switch (from.dtype) {
    case DType::i64: return convert<Index, Index>(from.data, from.step, n, out, 1, kSame);
    case DType::i32: return convert<std::int32_t, Index>(from.data, from.step, n, out, 1, kSame);
    case DType::u8: return convert<std::uint8_t, Index>(from.data, from.step, n, out, 1, kSame);
    default: return convert<std::uint8_t, Index>(from.data, from.step, n, out, 1, kIsNonzero);
  }
}

void write(const float* values, Index n, const Elements& to) { write_as_any(values, n, to); }
void write(const double* values, Index n, const Elements& to) { write_as_any(values, n, to); }
void write(const Index* values, Index n, const Elements& to) { write_as_any(values, n, to); }

FloatArray::FloatArray(const Tensor& x) {
  if (!x.defined()) return;
  if (x.dtype() != DType::f32) converted_ = Scratch(x.numel());
  data_ = x.dtype() == DType::f32 ? static_cast<const float*>(x.data())
                                  : read(Elements(x), x.numel(), converted_.data());
}

}  // namespace wick::cpu
