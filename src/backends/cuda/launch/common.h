#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "backends/cuda/launch/launchers.h"
#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cuda::launch {

inline constexpr int kWarpSize = 32;
inline constexpr int kThreads = 256;

/// The struct in core/functions.h. A dtype's own name is its type's name in kernels.
inline std::string_view function_name(UnaryOp op) {
  constexpr std::array kNames = {
      "Neg",   "Abs",  "Sign",  "Relu",    "Floor", "Ceil",  "Round",    "Trunc",      "Exp",
      "Expm1", "Log",  "Log1p", "Log2",    "Sqrt",  "Rsqrt", "Sin",      "Cos",        "Tan",
      "Atan",  "Tanh", "Erf",   "Sigmoid", "Silu",  "Gelu",  "GeluTanh", "ReluSquared"};
  return kNames.at(static_cast<std::size_t>(op));
}

/// For choosing a kernel's instance, since all cards of an architecture share those.
inline std::int64_t typical_multiprocessors(const Context& context) {
  return Target::of(context.target().capability).multiprocessors;
}

/// For a kernel whose threads stride over `items`.
inline Launch over_items(std::int64_t items) {
  constexpr std::int64_t kMaxBlocks = 1 << 20;
  return {.grid = {std::min(ceil_div(items, kThreads), kMaxBlocks), 1, 1}, .threads = kThreads};
}

inline constexpr int kMaxThreads = 1024;

/// A block for each row, with a few of the row's items for each thread.
inline Launch over_rows(std::int64_t rows, std::int64_t items, int items_per_thread) {
  const std::int64_t threads = round_up(ceil_div(items, items_per_thread), kWarpSize);
  return {.grid = {rows, 1, 1},
          .threads = static_cast<int>(std::clamp<std::int64_t>(threads, kWarpSize, kMaxThreads))};
}

/// The largest divisor of `n` that is at most `limit`.
inline int largest_divisor(int n, int limit) {
  int divisor = std::min(n, limit);
  while (n % divisor != 0) --divisor;
  return divisor;
}

/// Whether `mma.sync` takes the dtype as it is.
inline bool suits_tensor_cores(const Target& target, DType dtype) {
  return dtype == DType::f16 || (dtype == DType::bf16 && target.has_bf16());
}

inline HeadsRef heads_of(const Tensor& x) { return {x.data(), x.stride(0), x.stride(1)}; }

RotaryParams rotary_params(const RotaryArgs& args);

inline AxisParams along_middle(const Tensor& x, const Tensor& out) {
  return {x.data(), out.data(), x.size(0), x.size(1), x.size(2)};
}

/// Whether every row of x starts on a multiple of `elements`, up to the widest load. The last
/// dimension is left to the caller. An undefined tensor passes.
inline bool rows_are_aligned(const Tensor& x, std::int64_t elements) {
  if (!x.defined()) return true;
  auto bits = reinterpret_cast<std::uintptr_t>(x.data());
  for (int d = 0; d + 1 < x.dim(); ++d) {
    if (x.size(d) > 1) bits |= x.stride(d) * size_of(x.dtype());
  }
  return bits % std::min<std::int64_t>(elements * size_of(x.dtype()), kVectorBytes) == 0;
}

/// `width` if all these tensors' dense rows can be moved that many elements at a time, else 1.
inline int vector_width(int width, std::initializer_list<Tensor> tensors) {
  const bool fits = std::ranges::all_of(tensors, [&](const Tensor& x) {
    return !x.defined() || (x.size(-1) % width == 0 && rows_are_aligned(x, width));
  });
  return fits ? width : 1;
}

/// A size that a kernel holds in 32 bits.
inline int to_int(std::int64_t value, std::string_view what) {
  constexpr std::int64_t kLimit = (std::int64_t{1} << 30) - 1;
  if (value > kLimit) fail("cuda: {} is {}, above the limit of {}", what, value, kLimit);
  return static_cast<int>(value);
}

}  // namespace wick::cuda::launch
