#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/kernel_args.h"
#include "ops/trials.h"

// The ops in plain float64, each with the error that arithmetic in f32 can explain.
namespace wick::test::reference {

/// The spacing of f32 values at 1.
constexpr double kEpsilon = 0x1p-23;

/// The error of a sum of `count` terms in f32, as a share of the sum of their sizes.
double accumulation_error(std::int64_t count);

/// What a unary op gives, to a few ulps of its result and of its argument.
Bounded unary(UnaryOp op, double x);

/// `function` of the inputs' elements, broadcast together.
Expected elementwise(std::span<const Array> inputs, DType dtype,
                     const std::function<Bounded(std::span<const double>)>& function);

Expected reduce(ReduceOp op, const Array& x, int dim, bool keepdim);
Expected softmax(const Array& x, int dim, bool log);
Expected cat(std::span<const Array> parts, int dim);
Expected index_select(const Array& x, int dim, const Array& index);
Expected matmul(const Array& a, const Array& b);
Expected randn(const Shape& shape, DType dtype, std::uint64_t seed);

struct Norm {
  Array weight;
  std::optional<Array> bias;
  double eps = 0;
  bool centered = false;
};

Expected normalize(const Array& x, const Norm& norm);

/// What a device may round on the way to a product with quantized weights.
struct Blocks {
  static constexpr std::int64_t kSlice = 32;
  static constexpr std::int64_t kHighestLevel = 127;

  /// For each weight, the magnitudes of the terms that it is the difference of.
  Array sizes;
  /// The dtype of those terms and of their difference.
  DType read_as = DType::f32;
  /// How often each slice of the inputs, and then what that leaves of it, is rounded to multiples
  /// of its largest magnitude / kHighestLevel.
  int input_roundings = 0;
  /// Whether the inputs may go to FP8 tensor cores. Unless a norm comes first, they are exact
  /// there.
  bool has_fp8_inputs = false;
};

/// One token's adapter for some of a layer's rows, from `first_row` on.
struct LowRank {
  std::int64_t first_row = 0;
  /// [rank, in] and [rank, out].
  Array a, b;
};

struct Linear {
  /// All parts, stacked.
  Array weight;
  std::optional<Array> bias;
  std::optional<Norm> norm;
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<Array> residual;
  bool f32_output = false;
  std::optional<Blocks> blocks;
  /// If set, gives a token's adapter.
  std::function<std::vector<LowRank>(std::int64_t)> adapter;
};

/// A backend may run the stages as separate kernels, so each of them may round its result.
Expected linear(const Array& x, const Linear& layer);

}  // namespace wick::test::reference
