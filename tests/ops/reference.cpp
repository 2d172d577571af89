#include "ops/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/layout.h"
#include "core/noise.h"

#include "ops/activation.h"

namespace wick::test::reference {
namespace {

/// Results below this may be flushed to zero.
constexpr double kLowestNormal = std::numeric_limits<float>::min();

double exact_unary(UnaryOp op, double x) {
  switch (op) {
    case UnaryOp::neg: return -x;
    case UnaryOp::abs: return std::abs(x);
    case UnaryOp::exp: return std::exp(x);
    case UnaryOp::log: return std::log(x);
    case UnaryOp::sqrt: return std::sqrt(x);
    case UnaryOp::rsqrt: return 1 / std::sqrt(x);
    case UnaryOp::sin: return std::sin(x);
    case UnaryOp::cos: return std::cos(x);
    case UnaryOp::tanh: return std::tanh(x);
    case UnaryOp::sigmoid: return 1 / (1 + std::exp(-x));
    case UnaryOp::relu: return x < 0 ? 0 : x;
    case UnaryOp::silu: return x / (1 + std::exp(-x));
    case UnaryOp::gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case UnaryOp::relu_squared: return x < 0 ? 0 : x * x;
    case UnaryOp::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    default: return std::numeric_limits<double>::quiet_NaN();  // These are checked against PyTorch.
  }
}

/// An array seen as [outer, length, inner] around one dimension.
struct Lanes {
  Lanes(const Shape& shape, int given) : dim(given < 0 ? given + shape.rank() : given) {
    for (int d = 0; d < shape.rank(); ++d)
      (d < dim ? outer : d == dim ? length : inner) *= shape[d];
  }

  std::int64_t count() const { return outer * inner; }
  std::int64_t index(std::int64_t lane, std::int64_t i) const {
    return (lane / inner * length + i) * inner + lane % inner;
  }
  std::vector<double> values(const Array& x, std::int64_t lane) const {
    std::vector<double> result(length);
    for (std::int64_t i = 0; i < length; ++i) result[i] = x.values[index(lane, i)];
    return result;
  }

  int dim;
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

/// The first of the highest values, where NaN is the highest of all.
std::int64_t highest_index(std::span<const double> values) {
  const auto lower = [](double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); };
  return std::ranges::max_element(values, lower) - values.begin();
}

/// A sum, with what its error depends on.
struct Sum {
  void add(double term) {
    total += term;
    sizes += std::abs(term);
    squares += term * term;
  }
  Bounded in_f32(std::int64_t count) const { return {total, accumulation_error(count) * sizes}; }

  double total = 0;
  double sizes = 0;
  double squares = 0;
};

Sum sum_of(std::span<const double> values) {
  Sum sum;
  for (const double value : values) sum.add(value);
  return sum;
}

Bounded reduce_lane(ReduceOp op, std::span<const double> values, DType dtype) {
  if (op == ReduceOp::argmax) return {static_cast<double>(highest_index(values))};
  if (op == ReduceOp::max) return {values[highest_index(values)]};
  const Bounded sum = sum_of(values).in_f32(std::ssize(values));
  if (!is_floating_point(dtype)) return {sum.value};
  const double divisor = op == ReduceOp::mean ? static_cast<double>(values.size()) : 1;
  return {sum.value / divisor, sum.error / divisor};
}

Bounded rounded(DType dtype, Bounded x) {
  return {x.value, x.error + ulp(dtype, std::abs(x.value) + x.error) / 2};
}

Bounded activated(UnaryOp op, Bounded x) {
  constexpr double kSteepestSlope = 1.13;
  const Bounded y = unary(op, x.value);
  return {y.value, y.error + kSteepestSlope * x.error};
}

Bounded product(Bounded a, Bounded b) {
  return {a.value * b.value, a.error * std::abs(b.value) + b.error * (std::abs(a.value) + a.error)};
}

/// What quantized weights add to the error of one row's product with x.
double block_error(std::span<const Bounded> x, const Linear& layer, std::int64_t row) {
  const Blocks& blocks = *layer.blocks;
  const std::int64_t width = std::ssize(x);
  Sum terms;
  double half_steps = 0;
  for (std::int64_t first = 0; first < width; first += Blocks::kSlice) {
    double largest = 0;
    Sum weights;
    for (std::int64_t i = first; i < first + Blocks::kSlice; ++i) {
      largest = std::max(largest, std::abs(x[i].value));
      weights.add(layer.weight.values[row * width + i]);
      terms.add(x[i].value * blocks.sizes.values[row * width + i]);
    }
    const double half_step = largest / Blocks::kHighestLevel / 2;
    half_steps += half_step * half_step * weights.squares;
  }
  // Both are random walks. An input moves evenly within half a step, so 4 is 6.9 deviations.
  // A weight's terms, and then their difference, move by up to half an ulp each.
  const double refinement = std::pow(2 * Blocks::kHighestLevel, blocks.input_roundings - 1);
  const double inputs = blocks.input_roundings > 0 ? 4 * std::sqrt(half_steps) / refinement : 0;
  const double weights = 4 * ulp(blocks.read_as, 1) * std::sqrt(terms.squares);
  // A normalized input moves by up to 1/16 of itself. Those tensor cores keep 14 bits of the
  // largest among a sum and the 32 terms that they add to it, and cut off the rest.
  const double fp8 = !blocks.has_fp8_inputs
                         ? 0
                         : std::sqrt(terms.squares) * ((layer.norm ? 0x1p-3 : 0) +
                                                       0x1p-13 * static_cast<double>(width) / 8);
  return inputs + weights + fp8 + terms.in_f32(width).error;
}

/// Element `row` of norm(x) · weightᵀ + bias for one token, where stages round to `stage`.
Bounded projection(std::span<const Bounded> x, DType x_dtype, const Linear& layer, std::int64_t row,
                   DType stage) {
  const std::int64_t width = std::ssize(x);
  Sum dot;
  double inherited = 0;
  for (std::int64_t i = 0; i < width; ++i) {
    const double weight = layer.weight.values[row * width + i];
    dot.add(x[i].value * weight);
    inherited += x[i].error * x[i].error * weight * weight;
  }
  Bounded y = dot.in_f32(width);
  // The errors of the normalized inputs are independent, so they add up like a random walk.
  if (layer.norm) y.error += 2 * (std::sqrt(inherited) + ulp(x_dtype, 1) * std::sqrt(dot.squares));
  if (layer.blocks) y.error += block_error(x, layer, row);
  if (!layer.bias) return y;
  y = rounded(stage, y);
  y.value += layer.bias->values[row];
  return rounded(DType::f32, y);
}

/// What a token's adapter adds to each of the layer's rows. x · aᵀ may be rounded to x's dtype.
std::vector<Bounded> low_rank_terms(std::span<const Bounded> x, DType x_dtype, const Linear& layer,
                                    std::int64_t token) {
  std::vector<Bounded> terms(layer.weight.shape[0]);
  for (const LowRank& factors : layer.adapter(token)) {
    const Linear shrink{.weight = factors.a, .norm = layer.norm};
    const std::int64_t ranks = factors.b.shape[0];
    const std::int64_t rows = factors.b.shape[1];
    for (std::int64_t rank = 0; rank < ranks; ++rank) {
      const Bounded shrunk = rounded(x_dtype, projection(x, x_dtype, shrink, rank, x_dtype));
      for (std::int64_t row = 0; row < rows; ++row) {
        const Bounded term = product(shrunk, {factors.b.values[rank * rows + row]});
        Bounded& sum = terms[factors.first_row + row];
        sum.value += term.value;
        sum.error += term.error + accumulation_error(ranks) * std::abs(term.value);
      }
    }
  }
  return terms;
}

}  // namespace

double accumulation_error(std::int64_t count) {
  return (4 + 2 * std::sqrt(static_cast<double>(count))) * kEpsilon;
}

Bounded unary(UnaryOp op, double x) {
  const double y = exact_unary(op, x);
  if (op == UnaryOp::neg || op == UnaryOp::abs || op == UnaryOp::relu) return {y};
  if (!std::isfinite(x)) return {y};
  double error = 4 * kEpsilon * std::abs(y) + std::abs(exact_unary(op, x * (1 + kEpsilon)) - y);
  // GELU's usual formulas add 1 to nearly -1.
  if (op == UnaryOp::gelu || op == UnaryOp::gelu_tanh) error += 2 * kEpsilon * std::abs(x);
  return {y, error + kLowestNormal * std::max(1.0, std::abs(x))};
}

Expected elementwise(std::span<const Array> inputs, DType dtype,
                     const std::function<Bounded(std::span<const double>)>& function) {
  Expected result{{}, dtype};
  for (const Array& x : inputs) result.shape = broadcast_shapes("reference", result.shape, x.shape);
  std::vector<Array> expanded;
  for (const Array& x : inputs) expanded.push_back(broadcast_array(x, result.shape));
  std::vector<double> operands(inputs.size());
  for (std::size_t i = 0; i < expanded[0].values.size(); ++i) {
    for (std::size_t j = 0; j < operands.size(); ++j) operands[j] = expanded[j].values[i];
    result.elements.push_back(function(operands));
  }
  return result;
}

Expected reduce(ReduceOp op, const Array& x, int dim, bool keepdim) {
  const Lanes lanes(x.shape, dim);
  const bool counts =
      op == ReduceOp::argmax || (op == ReduceOp::sum && !is_floating_point(x.dtype));
  Expected result{{}, counts ? DType::i64 : x.dtype};
  for (int d = 0; d < x.shape.rank(); ++d) {
    if (d != lanes.dim || keepdim) result.shape.push_back(d == lanes.dim ? 1 : x.shape[d]);
  }
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    result.elements.push_back(reduce_lane(op, lanes.values(x, lane), x.dtype));
  }
  return result;
}

Expected softmax(const Array& x, int dim, bool log) {
  const Lanes lanes(x.shape, dim);
  Expected result = exactly(x);
  for (std::int64_t lane = 0; lane < lanes.count() && lanes.length > 0; ++lane) {
    const std::vector<double> values = lanes.values(x, lane);
    const double highest = values[highest_index(values)];
    double total = 0;
    for (const double value : values) total += std::exp(value - highest);
    for (std::int64_t i = 0; i < lanes.length; ++i) {
      const double score = values[i] - highest - std::log(total);
      const double error =
          accumulation_error(lanes.length) + 2 * kEpsilon * (std::abs(score) + std::abs(highest));
      const double share = std::exp(score);
      result.elements[lanes.index(lane, i)] =
          log ? Bounded{score, error}
              : Bounded{share, std::isinf(score) ? 0 : share * error + kLowestNormal};
    }
  }
  return result;
}

Expected cat(std::span<const Array> parts, int dim) {
  const Lanes first(parts[0].shape, dim);
  Expected result{parts[0].shape, parts[0].dtype};
  for (const Array& part : parts.subspan(1)) result.shape[first.dim] += part.shape[first.dim];
  for (std::int64_t outer = 0; outer < first.outer; ++outer) {
    for (const Array& part : parts) {
      const std::int64_t run = part.shape[first.dim] * first.inner;
      for (std::int64_t i = 0; i < run; ++i)
        result.elements.push_back({part.values[outer * run + i]});
    }
  }
  return result;
}

Expected index_select(const Array& x, int dim, const Array& index) {
  const Lanes lanes(x.shape, dim);
  Expected result{x.shape, x.dtype};
  if (x.shape.rank() > 0) result.shape[lanes.dim] = std::ssize(index.values);
  for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (const double chosen : index.values) {
      const std::int64_t start =
          lanes.index(outer * lanes.inner, static_cast<std::int64_t>(chosen));
      for (std::int64_t i = 0; i < lanes.inner; ++i)
        result.elements.push_back({x.values[start + i]});
    }
  }
  return result;
}

Expected matmul(const Array& a, const Array& b) {
  Array left = a;
  Array right = b;
  if (a.shape.rank() == 1) left.shape.insert(0, 1);
  if (b.shape.rank() == 1) right.shape.push_back(1);
  const auto batch_of = [](const Shape& shape) {
    return Shape(std::span(shape.begin(), shape.end() - 2));
  };
  const Shape batch = broadcast_shapes("reference", batch_of(left.shape), batch_of(right.shape));
  const std::int64_t m = left.shape.end()[-2];
  const std::int64_t k = left.shape.end()[-1];
  const std::int64_t n = right.shape.end()[-1];
  const auto stack = [&](const Array& x) {
    Shape shape = batch;
    for (const std::int64_t size : std::span(x.shape.end() - 2, 2)) shape.push_back(size);
    return broadcast_array(x, shape);
  };
  left = stack(left);
  right = stack(right);

  Expected result{batch, a.dtype};
  if (a.shape.rank() > 1) result.shape.push_back(m);
  if (b.shape.rank() > 1) result.shape.push_back(n);
  for (std::int64_t row = 0; row < batch.numel() * m; ++row) {
    for (std::int64_t column = 0; column < n; ++column) {
      const std::int64_t top = row / m * k * n + column;
      Sum dot;
      for (std::int64_t i = 0; i < k; ++i)
        dot.add(left.values[row * k + i] * right.values[top + i * n]);
      result.elements.push_back(dot.in_f32(k));
    }
  }
  return result;
}

Expected randn(const Shape& shape, DType dtype, std::uint64_t seed) {
  Expected result{shape, dtype};
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    const noise::Bits bits = noise::split_mix(noise::stream_key(seed, 0), i);
    const double radius = std::sqrt(-2 * std::log(double{noise::uniform(bits)}));
    const double angle = 2 * std::numbers::pi * noise::uniform(bits >> 32);
    result.elements.push_back({radius * std::cos(angle), 16 * kEpsilon * radius});
  }
  return result;
}

Expected normalize(const Array& x, const Norm& norm) {
  const Lanes lanes(x.shape, -1);
  const auto width = static_cast<double>(lanes.length);
  const double share = accumulation_error(lanes.length);
  Expected result{x.shape, x.dtype};
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    std::vector<double> row = lanes.values(x, lane);
    const Bounded mean = norm.centered ? reduce_lane(ReduceOp::mean, row, x.dtype) : Bounded{};
    for (double& value : row) value -= mean.value;
    const double scale = 1 / std::sqrt(sum_of(row).squares / width + norm.eps);
    for (std::int64_t i = 0; i < lanes.length; ++i) {
      const double factor = scale * norm.weight.values[i];
      const double bias = norm.bias ? norm.bias->values[i] : 0;
      const double error = (share * std::abs(row[i]) + mean.error) * std::abs(factor);
      result.elements.push_back({row[i] * factor + bias, error + kEpsilon * std::abs(bias)});
    }
  }
  return result;
}

Expected linear(const Array& x, const Linear& layer) {
  // An adapter's terms may be added to the base product one by one.
  constexpr std::int64_t kMostRanks = 64;
  const Lanes tokens(x.shape, -1);
  const std::int64_t columns = layer.weight.shape[0] / (layer.gated ? 2 : 1);
  const Expected input = layer.norm ? normalize(x, *layer.norm) : exactly(x);
  Expected result{x.shape, layer.f32_output ? DType::f32 : x.dtype};
  result.shape[tokens.dim] = columns;
  const DType stage = result.dtype;
  for (std::int64_t token = 0; token < tokens.count(); ++token) {
    const auto row = std::span(input.elements).subspan(token * tokens.length, tokens.length);
    const std::vector<Bounded> terms =
        layer.adapter ? low_rank_terms(row, x.dtype, layer, token) : std::vector<Bounded>();
    const auto output = [&](std::int64_t i) {
      const Bounded base = projection(row, x.dtype, layer, i, stage);
      if (terms.empty()) return base;
      const double error = rounded(stage, base).error + terms[i].error +
                           accumulation_error(kMostRanks) * std::abs(base.value);
      return rounded(DType::f32, {base.value + terms[i].value, error});
    };
    for (std::int64_t column = 0; column < columns; ++column) {
      Bounded y = output(column);
      if (const auto op = as_unary_op(layer.activation)) y = activated(*op, rounded(stage, y));
      if (layer.gated) {
        const Bounded up = output(columns + column);
        y = rounded(DType::f32, product(rounded(stage, y), rounded(stage, up)));
      }
      if (layer.residual) {
        y = rounded(stage, y);
        y.value += layer.residual->values[token * columns + column];
        y = rounded(DType::f32, y);
      }
      result.elements.push_back(y);
    }
  }
  return result;
}

}  // namespace wick::test::reference
