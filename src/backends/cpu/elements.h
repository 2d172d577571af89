#pragma once

#include <cstddef>

#include "backends/cpu/memory.h"
#include "backends/cpu/simd/kernels.h"
#include "core/tensor_impl.h"

// Kernels compute on dense runs of float, of double for f64, or of int64_t for integers and bools.
// This is the way between those and tensors of any dtype and stride.
namespace wick::cpu {

/// How many elements a buffer on the stack holds.
constexpr Index kChunk = 512;

/// Calls `function` with a value of the type that `dtype` is computed on.
template <typename Function>
void with_element_type(DType dtype, const Function& function) {
  if (fits_f32(dtype) || dtype == DType::f8_e4m3) return function(float{});
  dtype == DType::f64 ? function(double{}) : function(Index{});
}

/// A run of elements, `step` apart.
struct Elements {
  Elements() = default;
  explicit Elements(const Tensor& x, Index element_step = 1)
      : data(static_cast<std::byte*>(x.data())),
        dtype(x.dtype()),
        size(size_of(dtype)),
        step(element_step) {}

  /// The run that starts `offset` elements further on in memory.
  Elements operator+(Index offset) const {
    Elements moved = *this;
    moved.data += offset * size;
    return moved;
  }

  /// The run itself if it is an array of T, and else `buffer`.
  template <typename T>
  T* array_or(T* buffer) const {
    return dtype == dtype_of<T>() && step == 1 ? reinterpret_cast<T*>(data) : buffer;
  }

  std::byte* data = nullptr;
  DType dtype = DType::f32;
  Index size = 0;
  Index step = 1;
};

/// Copies n elements of one dtype.
void move_elements(const Elements& from, Index n, const Elements& to);

/// Converts n elements into `out`, whose type is the one they are computed on.
void read_into(const Elements& from, Index n, float* out);
void read_into(const Elements& from, Index n, double* out);
void read_into(const Elements& from, Index n, Index* out);

/// The same, but returns the elements in place if they need no conversion.
template <typename T>
const T* read(const Elements& from, Index n, T* buffer) {
  if (const T* array = from.array_or<T>(nullptr)) return array;
  read_into(from, n, buffer);
  return buffer;
}

/// Converts n values to any dtype. Does nothing if they are in place, after `to.array_or(...)`.
void write(const float* values, Index n, const Elements& to);
void write(const double* values, Index n, const Elements& to);
void write(const Index* values, Index n, const Elements& to);

/// A contiguous float tensor as f32, converted if need be. Null for an undefined tensor.
class FloatArray {
 public:
  explicit FloatArray(const Tensor& x);

  const float* data() const { return data_; }

 private:
  Scratch converted_;
  const float* data_ = nullptr;
};

/// Applies a Norm to rows.
class RowNorm {
 public:
  explicit RowNorm(const Norm& norm) : norm_(norm), weight_(norm.weight), bias_(norm.bias) {}

  void operator()(const Elements& row, Index n, float* out) const {
    kernels().normalize(read(row, n, out), n, weight_.data(), bias_.data(), norm_.eps,
                        norm_.centered, out);
  }

 private:
  const Norm& norm_;
  FloatArray weight_;
  FloatArray bias_;
};

}  // namespace wick::cpu
