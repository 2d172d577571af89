#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/kernel_args.h"

// The inner loops of the CPU backend. Only they are compiled once per instruction set; checks,
// blocking and threads are ordinary code that calls them through a table.
namespace wick::cpu {

using Index = std::int64_t;

constexpr Index kCacheLine = 64;

/// How many bytes ahead a long run of memory is best prefetched.
constexpr Index kStreamAhead = 2048;

/// Addresses to prefetch. They need not be valid.
using CacheLines = std::span<const std::uintptr_t>;

/// Rows of dense floats, `stride` elements apart.
template <typename T>
struct Rows {
  T* data;
  Index stride;

  T* operator[](Index row) const { return data + row * stride; }
  Rows from(Index row, Index column = 0) const { return {(*this)[row] + column, stride}; }
  operator Rows<const T>() const { return {data, stride}; }
};

/// The same in any float dtype, aligned to an element only.
struct StoredRows {
  const void* data;
  DType dtype;
  Index stride;
};

/// c = a b, or c += a b. Elements of `a` are broadcast one by one, so it may have any strides.
struct Product {
  Rows<const float> a;
  Index a_step = 1;
  Rows<const float> b;
  Rows<float> c;
  Index rows;
  /// A multiple of `Kernels::lanes`.
  Index columns;
  Index depth;
  bool accumulate = false;
  CacheLines upcoming = {};
};

using Offsets = std::span<const Index>;

/// c = addend + A b, where A[i][k] is a[rows[i] + depth[k]]. `addend` may be `c`.
struct GatheredProduct {
  const float* a;
  /// Neither is empty.
  Offsets rows, depth;
  Rows<const float> b, addend;
  Rows<float> c;
  /// A multiple of `Kernels::lanes`.
  Index columns;
};

/// Where some windows lie in a plane, along one dimension. Tap t of window i is at
/// min(first[i] + t × step, last[i]), so a window that is cut short repeats its last tap.
struct WindowLines {
  /// Padded to whole vectors.
  const std::int32_t *first, *last;
  std::int32_t step, taps;
};

/// The running softmax of some queries: each one's highest score and sum of exp(score - highest).
struct RunningSoftmax {
  float* highest;
  float* sum;
};

/// One head of linear attention, for some tokens. For each in turn, with its rows of q, k and v,
///   S ← decay S;   S ← S + gain (v - S k, if it `erases`, or else v) kᵀ;   out = S q
struct Recurrence {
  /// [values, dim].
  Rows<float> state;
  Index values, dim, tokens;
  Rows<const float> q, k, v;
  const float *decay, *gain;
  bool erases;
  Rows<float> out;
};

/// A slice of a row of activations, as quantized weights meet it: unit × level.
struct RoundedSlice {
  static constexpr int kSize = 32;
  static constexpr int kMaxLevel = 127;

  std::int8_t levels[kSize];
  /// Not finite if one of the values was not.
  float unit;
  /// Of the levels. They make up for the weights' offsets and minimums.
  float sum, half_sums[2];
};

/// Counts are arbitrary, pointers need no alignment, and `out` may be an input of the same shape.
struct Kernels {
  std::string_view name;
  /// Floats in a vector.
  Index lanes;
  /// The width of a Product's tile, which is held in registers.
  Index tile_columns;
  /// The same for `multiply_strip`.
  Index strip_tokens;
  Index strip_columns;

  // Moving and converting.

  void (*fill)(float value, Index n, float* out);
  void (*widen)(StoredRows x, Index rows, Index columns, Rows<float> out);
  /// The same for the 8-bit codes of AttentionOptions, while it fetches what is `ahead` bytes on.
  void (*widen_codes)(StoredRows x, const std::uint16_t* scales, Index rows, Index columns,
                      Index ahead, Rows<float> out);
  void (*narrow)(const float* x, Index n, DType dtype, void* out);
  /// out[j][i] = x[i][j]. They must not overlap.
  void (*transpose)(Rows<const float> x, Index rows, Index columns, Rows<float> out);
  /// Reads a multiple of 1 KiB as 1, 2, 4 or 8 interleaved runs, and returns the OR of its words.
  std::uint32_t (*scan)(const std::uint32_t* words, Index n, Index streams);

  // Elementwise.

  void (*unary)(UnaryOp op, const float* x, Index n, float* out);
  /// A comparison gives 0 or 1.
  void (*binary)(BinaryOp op, const float* a, const float* b, Index n, float* out);
  /// out = (x + shift) × factor.
  void (*shift_scale)(const float* x, Index n, float shift, float factor, float* out);
  /// sums += a × b.
  void (*multiply_add)(const float* a, const float* b, Index n, float* sums);
  /// Turns x[i] with x[i + n], for i < n.
  void (*rotate)(const float* x, const float* cos, const float* sin, Index n, float* out);
  /// Updates `values` and the two moments.
  void (*adamw)(const AdamWStep& step, const float* gradient, Index n, float* values, float* mean,
                float* mean_square);

  // Along a row.

  float (*sum)(const float* x, Index n);
  /// NaN if there is one.
  float (*highest)(const float* x, Index n);
  /// The index of the first element that equals `value`, or is NaN as `value` is; else n.
  Index (*find)(const float* x, Index n, float value);
  /// Returns the sum of exp(x - highest), and stores the terms unless `out` is null.
  float (*sum_exp)(const float* x, Index n, float highest, float* out);
  /// The number, or the sum, of the elements above `floor`.
  float (*count_above)(const float* x, Index n, float floor);
  float (*sum_above)(const float* x, Index n, float floor);
  /// `weight` and `bias` may be null.
  void (*normalize)(const float* x, Index n, const float* weight, const float* bias, float eps,
                    bool centered, float* out);
  /// Rounds `count` slices of x, each to the nearest multiples of a unit of its own, into every
  /// `step`th element of `out`.
  void (*round_slices)(const float* x, Index count, RoundedSlice* out, Index step);
  /// The highest value of each of n windows, and its place as PoolArgs defines it.
  void (*highest_in_windows)(const float* plane, const WindowLines& rows,
                             const WindowLines& columns, Index n, float* out, Index* places);

  // Products.

  void (*multiply)(const Product& product);
  void (*multiply_gathered)(const GatheredProduct& product);
  /// out = x strip, for a contiguous [depth, strip_columns]. It prefetches the strip that follows.
  void (*multiply_strip)(Rows<const float> x, Index tokens, StoredRows strip, Index depth,
                         Rows<float> out);
  /// The next two suit an `x` of few rows: they read `w` once, as it is stored, and meanwhile
  /// prefetch what lies `ahead` bytes further on.
  /// out = x wᵀ, for a `w` of [rows, columns].
  void (*dot_rows)(Rows<const float> x, Index x_rows, StoredRows w, Index rows, Index columns,
                   Index ahead, Rows<float> out);
  /// out += x w. The rows of `out` are padded to whole vectors.
  void (*add_rows)(Rows<const float> x, Index x_rows, StoredRows w, Index rows, Index columns,
                   Index ahead, Rows<float> out);
  /// Takes [keys, queries] scores into a running softmax, turns them into weights, and rescales the
  /// [dim, queries] `totals` to match. `queries` is a multiple of `lanes`.
  void (*softmax_columns)(Rows<float> scores, Index keys, Index queries, RunningSoftmax softmax,
                          Rows<float> totals, Index dim);
  void (*recur)(const Recurrence& recurrence);
};

/// The tables that this processor can run, best first.
std::vector<const Kernels*> supported_kernels();

/// The first of `supported` that is no better than the instruction set named `cap`.
const Kernels& choose_kernels(std::span<const Kernels* const> supported, std::string_view cap);

/// The best table that WICK_CPU_ISA allows.
const Kernels& kernels();

}  // namespace wick::cpu
