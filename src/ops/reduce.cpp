#include "ops/reduce.h"

#include <bitset>

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/promotion.h"

namespace wick {
namespace {

/// The dimensions of a tensor that a reduction takes away.
struct Axes {
  Axes(std::string_view op, const Tensor& x, const Dims& dims, bool keepdim) {
    const Argument defined(op, "x", x);
    for (const std::int64_t given : dims.list()) {
      const int d = wrap_dim_of(op, x, given);
      if (chosen.test(d)) fail("{}: dimension {} is named twice in {}", op, d, dims.list());
      chosen.set(d);
    }
    if (chosen.none()) chosen.set();
    for (int d = 0; d < x.dim(); ++d) {
      if (chosen.test(d)) count *= x.shape()[d];
      kept.push_back(chosen.test(d) ? 1 : x.shape()[d]);
      if (keepdim || !chosen.test(d)) result.push_back(kept[d]);
    }
  }

  void check_has_elements(std::string_view op, const Tensor& x) const {
    for (int d = 0; d < x.dim(); ++d) {
      if (!chosen.test(d) || x.shape()[d] > 0) continue;
      fail("{}: x must have elements along dimension {}, but is {}", op, d, x.shape());
    }
  }

  std::bitset<Shape::kMaxRank> chosen;
  /// The result's shape with ones in their places, and as it was asked for.
  Shape kept, result;
  /// How many elements go into each of the result's.
  std::int64_t count = 1;
};

/// A bool tensor seen as the zeros and ones that it stores.
Tensor as_bytes(const Tensor& x) {
  return x.dtype() == DType::boolean ? reinterpret(x, DType::u8) : x;
}

/// Reduces x, unrecorded, along each dimension in which `kept` differs from it. Each run of
/// neighbouring ones takes a pass, from the last to the first, so that nothing is transposed.
Tensor reduce_to(ReduceOp op, const Tensor& x, const Shape& kept, DType dtype,
                 const Shape& result) {
  if (kept.numel() == 0) return Tensor::empty(result, dtype, x.device());
  Tensor rest = x.contiguous();
  for (Shape shape = x.shape();;) {
    int d = shape.rank() - 1;
    std::int64_t outer = 1;
    std::int64_t n = 1;
    std::int64_t inner = 1;
    for (; d >= 0 && shape[d] == kept[d]; --d) inner *= shape[d];
    for (; d >= 0 && kept[d] == 1; --d) n *= std::exchange(shape[d], 1);
    for (; d >= 0; --d) outer *= shape[d];
    const bool is_last = shape == kept;
    Tensor part = Tensor::empty({outer, inner}, is_last ? dtype : wide_dtype(dtype), x.device());
    if (outer > 0) {
      const Tensor folded = as_strided(rest, {outer, n, inner}, {n * inner, inner, 1});
      Backend::of(x).reduce({op, op == ReduceOp::max ? folded : as_bytes(folded), part});
    }
    if (is_last) return refolded(std::move(part), result);
    rest = std::move(part);
  }
}

Tensor reduce_to(ReduceOp op, const Tensor& x, const Shape& kept, DType dtype) {
  return reduce_to(op, x, kept, dtype, kept);
}

DType total_dtype(const Tensor& x) { return is_floating_point(x.dtype()) ? x.dtype() : DType::i64; }

/// As in PyTorch, whose first masks were bytes.
DType truth_dtype(const Tensor& x) { return x.dtype() == DType::u8 ? DType::u8 : DType::boolean; }

/// The same order, backwards.
Tensor mirrored(const Tensor& x) { return is_floating_point(x.dtype()) ? -x : ~x; }

Tensor highest(std::string_view op, const Tensor& x, const Axes& axes) {
  axes.check_has_elements(op, x);
  Recording step(op, x);
  const Tensor top = reduce_to(ReduceOp::max, x, axes.kept, x.dtype());
  if (step) {
    step.on(x, [x = Saved(x), top = Saved(top), kept = axes.kept](const Tensor& g) {
      const Tensor is_top = eq(*x, *top);
      return g.reshape(kept) / reduce_to(ReduceOp::sum, is_top, kept, DType::i64) * is_top;
    });
  }
  return step.result(top.view(axes.result));
}

Tensor index_of_highest(std::string_view op, const Tensor& x, std::optional<int> dim, bool keepdim,
                        bool lowest) {
  const NoGrad unrecorded;
  const Axes axes(op, x, dim ? Dims(*dim) : Dims(), keepdim);
  axes.check_has_elements(op, x);
  return reduce_to(ReduceOp::argmax, lowest ? mirrored(x) : x, axes.kept, DType::i64, axes.result);
}

ValuesAndIndices picked(const Tensor& x, int dim, bool keepdim, const Tensor& indices) {
  const Tensor values = gather(x, dim, indices);
  if (keepdim) return {values, indices};
  return {values.squeeze(dim), indices.squeeze(dim)};
}

/// For each element, the product of the others that it is reduced with.
Tensor product_of_others(const Tensor& x, const Shape& kept) {
  const Tensor is_zero = eq(x, 0);
  const Tensor other_zeros =
      reduce_to(ReduceOp::sum, is_zero, kept, DType::i64) - is_zero.to(DType::i64);
  const Tensor factors = where(is_zero, 1, x);
  return where(gt(other_zeros, 0), 0,
               reduce_to(ReduceOp::prod, factors, kept, x.dtype()) / factors);
}

Tensor wide_variance(std::string_view op, const Tensor& x, const Dims& dims, bool keepdim,
                     double correction) {
  Argument(op, "x", x).real();
  const Axes axes(op, x, dims, keepdim);
  const double divisor = std::max(static_cast<double>(axes.count) - correction, 0.0);
  Recording step(op, x);
  const Tensor deviations =
      widened(x) - reduce_to(ReduceOp::mean, x, axes.kept, wide_dtype(x.dtype()));
  if (step) {
    step.on(x, [deviations = Saved(deviations), kept = axes.kept, divisor](const Tensor& g) {
      return *deviations * (g.reshape(kept) * 2 / divisor);
    });
  }
  return step.result(sum(deviations * deviations, dims, keepdim) / divisor);
}

}  // namespace

Tensor sum_to(const Tensor& x, const Shape& shape, DType dtype) {
  Shape kept = shape;
  while (kept.rank() < x.dim()) kept.insert(0, 1);
  const DType total = dtype == x.dtype() ? dtype : wide_dtype(x.dtype());
  return reduce_to(ReduceOp::sum, x, kept, total, shape).to(dtype);
}

Tensor sum_of_squares(const Tensors& tensors) {
  const Tensor& first = tensors.at(0);
  const Tensor parts = zeros({std::ssize(tensors), 1}, wide_dtype(first.dtype()), first.device());
  for (std::int64_t i = 0; i < std::ssize(tensors); ++i) {
    const Tensor flat = tensors[i].detach().contiguous().view({1, tensors[i].numel(), 1});
    const Tensor part = parts.narrow(0, i, 1);
    if (wide_dtype(flat.dtype()) == part.dtype() && flat.device() == part.device()) {
      Backend::of(flat).reduce({ReduceOp::sum_of_squares, flat, part});
    } else {
      part.copy_(sum_of_squares({flat}));
    }
  }
  return sum(parts);
}

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("sum", x, dims, keepdim);
  Recording step("sum", x);
  step.on(x, [kept = axes.kept, shape = x.shape()](const Tensor& g) {
    return g.reshape(kept).expand(shape);
  });
  return step.result(reduce_to(ReduceOp::sum, x, axes.kept, total_dtype(x), axes.result));
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  Argument("mean", "x", x).real();
  const Axes axes("mean", x, dims, keepdim);
  Recording step("mean", x);
  step.on(x, [axes, shape = x.shape()](const Tensor& g) {
    return (g.reshape(axes.kept) / axes.count).expand(shape);
  });
  return step.result(reduce_to(ReduceOp::mean, x, axes.kept, x.dtype(), axes.result));
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("prod", x, dims, keepdim);
  Recording step("prod", x);
  if (step) {
    step.on(x, [x = Saved(x), kept = axes.kept](const Tensor& g) {
      return g.reshape(kept) * product_of_others(widened(*x), kept);
    });
  }
  return step.result(reduce_to(ReduceOp::prod, x, axes.kept, total_dtype(x), axes.result));
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return highest("amax", x, Axes("amax", x, dims, keepdim));
}

Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("amin", x, dims, keepdim);
  return mirrored(highest("amin", mirrored(x), axes));
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("any", x, dims, keepdim);
  return gt(sum(x.to(DType::boolean), dims, keepdim), 0).to(truth_dtype(x));
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("all", x, dims, keepdim);
  return eq(sum(x.to(DType::boolean), dims, keepdim), axes.count).to(truth_dtype(x));
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes("logsumexp", x, dims, keepdim);
  Recording step("logsumexp", x);
  const Tensor wide = widened(x.to(as_float(x.dtype())));
  Tensor shift = axes.count > 0 ? amax(wide, dims, true) : zeros({}, wide.dtype(), x.device());
  shift = where(isinf(shift), 0, shift);
  const Tensor total = log(sum(exp(wide - shift), dims, true)) + shift;
  if (step) {
    step.on(x, [x = Saved(x), total = Saved(total), kept = axes.kept](const Tensor& g) {
      return g.reshape(kept) * exp(widened(*x) - *total);
    });
  }
  return step.result(total.view(axes.result).to(as_float(x.dtype())));
}

Tensor var(const Tensor& x, const Dims& dims, bool keepdim, double correction) {
  return wide_variance("var", x, dims, keepdim, correction).to(x.dtype());
}

Tensor std_dev(const Tensor& x, const Dims& dims, bool keepdim, double correction) {
  const Tensor variance = wide_variance("std", x, dims, keepdim, correction);
  // The gradient at 0 is taken to be 0.
  return sqrt(where(eq(variance, 0), 0, variance)).to(x.dtype());
}

Tensor argmax(const Tensor& x, std::optional<int> dim, bool keepdim) {
  return index_of_highest("argmax", x, dim, keepdim, /*lowest=*/false);
}

Tensor argmin(const Tensor& x, std::optional<int> dim, bool keepdim) {
  return index_of_highest("argmin", x, dim, keepdim, /*lowest=*/true);
}

ValuesAndIndices max(const Tensor& x, int dim, bool keepdim) {
  return picked(x, dim, keepdim, index_of_highest("max", x, dim, true, /*lowest=*/false));
}

ValuesAndIndices min(const Tensor& x, int dim, bool keepdim) {
  return picked(x, dim, keepdim, index_of_highest("min", x, dim, true, /*lowest=*/true));
}

}  // namespace wick
