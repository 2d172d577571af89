#include <algorithm>
#include <bitset>

#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// Leaves room to add a few, and lies beyond what any memory holds.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 59;

/// What `pad` adds to one dimension.
struct Margins {
  int dim;
  std::int64_t before, after;
};

std::vector<Margins> checked_margins(const Tensor& x, const std::vector<std::int64_t>& amounts) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) / 2 > x.dim()) {
    fail("pad: amounts must be up to {} pairs for {}, but are {} numbers", x.dim(), x.shape(),
         amounts.size());
  }
  std::vector<Margins> all;
  for (std::size_t i = 0; i < amounts.size(); i += 2) {
    const Margins m{x.dim() - 1 - static_cast<int>(i / 2), amounts[i], amounts[i + 1]};
    const std::int64_t size = x.size(m.dim);
    if (std::min(m.before, m.after) < -size || std::max(m.before, m.after) > kMaxExtent ||
        std::min<std::int64_t>(m.before, 0) + std::min<std::int64_t>(m.after, 0) < -size) {
      fail("pad: cannot add {} and {} to dimension {} of {}", m.before, m.after, m.dim, x.shape());
    }
    all.push_back(m);
  }
  return all;
}

Tensor pad_with_value(const Tensor& x, const std::vector<Margins>& margins, Scalar value) {
  Tensor kept = x;
  Shape shape = x.shape();
  for (const Margins& m : margins) {
    shape[m.dim] += m.before + m.after;
    kept = kept.slice(m.dim, std::max<std::int64_t>(-m.before, 0),
                      x.size(m.dim) + std::min<std::int64_t>(m.after, 0));
  }
  const auto inside = [margins, sizes = kept.shape()](Tensor whole) {
    for (const Margins& m : margins) {
      whole = whole.narrow(m.dim, std::max<std::int64_t>(m.before, 0), sizes[m.dim]);
    }
    return whole;
  };
  Recording step("pad", kept);
  step.on(kept, inside);
  const Tensor out = full(shape, value, x.dtype(), x.device());
  inside(out).copy_(kept);
  return step.result(out);
}

/// Which element of x each one of the padded dimension repeats.
Tensor padding_sources(const Tensor& x, const Margins& m, PadMode mode) {
  const std::int64_t size = x.size(m.dim);
  // A circle closes over what cropping leaves.
  const std::int64_t first = std::max<std::int64_t>(-m.before, 0);
  const std::int64_t period = size + std::min<std::int64_t>(m.after, 0) - first;
  const std::int64_t most = mode == PadMode::reflect    ? size - 1
                            : mode == PadMode::circular ? period
                                                        : kMaxExtent;
  if (size == 0 || std::max(m.before, m.after) > most) {
    fail("pad: dimension {} of {} is too short to supply {} and {} more elements in this mode",
         m.dim, x.shape(), m.before, m.after);
  }
  const Tensor places = arange(-m.before, size + m.after, 1, DType::i64, x.device());
  if (mode == PadMode::reflect) return size - 1 - abs(size - 1 - abs(places));
  if (mode == PadMode::circular) return first + remainder(places - first, period);
  return clamp(places, 0, size - 1);
}

/// For each element of x's matrices, how far to the right of the diagonal it lies.
Tensor diagonal_offsets(std::string_view op, const Tensor& x) {
  Argument(op, "x", x).min_rank(2);
  return arange(x.size(-1), DType::i64, x.device()) -
         arange(x.size(-2), DType::i64, x.device()).unsqueeze(1);
}

/// Each element of dimension d `times` times, or with `as_whole`, the dimension `times` times.
Tensor repeated_along(std::string_view op, const Tensor& x, int d, std::int64_t times,
                      bool as_whole) {
  if (times < 0) fail("{}: repeats must be 0 or more, but is {}", op, times);
  Shape shape = x.shape();
  shape[d] = Shape{shape[d], times}.numel();
  const Tensor lines = fold_around(x, d);
  const int at = as_whole ? 1 : 2;
  Shape copies = lines.shape();
  copies.insert(at, times);
  return lines.unsqueeze(at).expand(copies).clone().view(shape);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::int64_t>& amounts, PadMode mode, Scalar value) {
  const Argument defined("pad", "x", x);
  const std::vector<Margins> margins = checked_margins(x, amounts);
  if (mode != PadMode::constant && value.real() != 0) {
    fail("pad: only the constant mode takes a value, but it is {}", value.real());
  }
  if (mode == PadMode::constant || margins.empty()) return pad_with_value(x, margins, value);
  Tensor out = x;
  for (const Margins& m : margins) out = index_select(out, m.dim, padding_sources(x, m, mode));
  return out;
}

Tensor flip(const Tensor& x, const Dims& dims) {
  const Argument defined("flip", "x", x);
  Shape strides = x.strides();
  std::int64_t offset = 0;
  std::bitset<Shape::kMaxRank> seen;
  for (const std::int64_t given : dims.list()) {
    const int d = wrap_dim_of("flip", x, given);
    if (seen.test(d)) fail("flip: dimension {} is named twice in {}", d, dims.list());
    seen.set(d);
    if (x.dim() == 0) continue;
    offset += (x.size(d) - 1) * strides[d];
    strides[d] = -strides[d];
  }
  Recording step("flip", x);
  step.on(x, [dims](const Tensor& g) { return flip(g, dims); });
  return step.result(as_strided(x, x.shape(), strides, offset).clone());
}

Tensor roll(const Tensor& x, std::int64_t shift, int dim) {
  Argument("roll", "x", x).min_rank(1);
  const std::int64_t size = x.size(wrap_dim("roll", dim, x.dim()));
  const std::int64_t moved = size == 0 ? 0 : (shift % size + size) % size;
  const Tensors parts = split_with_sizes(x, {size - moved, moved}, dim);
  return cat({parts[1], parts[0]}, dim);
}

Tensor repeat(const Tensor& x, const Shape& repeats) {
  const Argument defined("repeat", "x", x);
  if (repeats.rank() < x.dim()) {
    fail("repeat: repeats must cover each dimension of {}, but is {}", x.shape(), repeats);
  }
  Tensor out = x;
  while (out.dim() < repeats.rank()) out = out.unsqueeze(0);
  for (int d = out.dim() - 1; d >= 0; --d) {
    if (repeats[d] != 1) out = repeated_along("repeat", out, d, repeats[d], /*as_whole=*/true);
  }
  return may_overlap(out, x) ? out.clone() : out;
}

Tensor repeat_interleave(const Tensor& x, std::int64_t repeats, int dim) {
  constexpr std::string_view kOp = "repeat_interleave";
  Argument(kOp, "x", x).min_rank(1);
  return repeated_along(kOp, x, wrap_dim(kOp, dim, x.dim()), repeats, /*as_whole=*/false);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return masked_fill(x, gt(diagonal_offsets("tril", x), diagonal), 0);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return masked_fill(x, lt(diagonal_offsets("triu", x), diagonal), 0);
}

}  // namespace wick
