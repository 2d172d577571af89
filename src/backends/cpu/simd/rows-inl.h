// Kernels that reduce or normalize. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

/// The sum of term(x[i], i, count) over vectors of `count` elements, whose other lanes hold
/// `padding`. Blocks are added in f64, so that the error does not grow with the length.
template <typename Term>
HWY_INLINE float sum_terms(const float* x, Index n, float padding, Term term) {
  constexpr Index kBlock = 64 * kLanes;
  double total = 0;
  for (Index i = 0; i < n;) {
    const Index end = std::min(n, i + kBlock);
    Floats even = splat(0);
    Floats odd = splat(0);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = hn::Add(even, term(load(x + i), i, kLanes));
      odd = hn::Add(odd, term(load(x + i + kLanes), i + kLanes, kLanes));
    }
    for (; i < end; i += kLanes) {
      const Index count = std::min(kLanes, end - i);
      const Floats values = count == kLanes ? load(x + i) : load_some(x + i, count, padding);
      even = hn::Add(even, term(values, i, count));
    }
    total += sum_of_lanes(hn::Add(even, odd));
  }
  return static_cast<float>(total);
}

float sum(const float* x, Index n) {
  return sum_terms(x, n, 0, [](Floats values, Index, Index) HWY_ATTR { return values; });
}

float count_above(const float* x, Index n, float floor) {
  return sum_terms(x, n, floor, [=](Floats values, Index, Index) HWY_ATTR {
    return hn::IfThenElseZero(hn::Gt(values, splat(floor)), splat(1));
  });
}

float sum_above(const float* x, Index n, float floor) {
  return sum_terms(x, n, floor, [=](Floats values, Index, Index) HWY_ATTR {
    return hn::IfThenElseZero(hn::Gt(values, splat(floor)), values);
  });
}

float sum_exp(const float* x, Index n, float highest, float* out) {
  return sum_terms(x, n, -kInfinity, [=](Floats values, Index i, Index count) HWY_ATTR {
    const Floats terms = softmax_exp(hn::Sub(values, splat(highest)));
    if (out != nullptr) count == kLanes ? store(terms, out + i) : store_some(terms, count, out + i);
    return terms;
  });
}

float highest(const float* x, Index n) {
  Floats top = splat(-kInfinity);
  auto nan = hn::IsNaN(top);
  for (Index i = 0; i < n; i += kLanes) {
    const Floats values = i + kLanes <= n ? load(x + i) : load_some(x + i, n - i, -kInfinity);
    top = hn::Max(top, values);
    nan = hn::Or(nan, hn::IsNaN(values));
  }
  return hn::AllFalse(kF32, nan) ? hn::GetLane(hn::MaxOfLanes(kF32, top)) : kNan;
}

Index find(const float* x, Index n, float value) {
  Index i = 0;
  if (std::isnan(value)) {
    while (i < n && !std::isnan(x[i])) ++i;
    return i;
  }
  while (i + kLanes <= n && hn::AllFalse(kF32, hn::Eq(load(x + i), splat(value)))) i += kLanes;
  while (i < n && x[i] != value) ++i;
  return i;
}

void normalize(const float* x, Index n, const float* weight, const float* bias, float eps,
               bool centered, float* out) {
  const auto count = static_cast<float>(n);
  const float mean = centered ? sum(x, n) / count : 0;
  const float squares = sum_terms(x, n, mean, [=](Floats values, Index, Index) HWY_ATTR {
    const Floats deviation = hn::Sub(values, splat(mean));
    return hn::Mul(deviation, deviation);
  });
  shift_scale(x, n, -mean, 1 / std::sqrt(squares / count + eps), out);
  if (weight != nullptr) binary(BinaryOp::mul, out, weight, n, out);
  if (bias != nullptr) binary(BinaryOp::add, out, bias, n, out);
}

void round_slices(const float* x, Index count, RoundedSlice* out, Index step) {
  constexpr Index kHalf = RoundedSlice::kSize / 2;
  static_assert(kHalf % kLanes == 0);
  // Keeps the reciprocal of a unit finite.
  constexpr float kLeastMagnitude = 0x1p-119F;
  constexpr hn::Rebind<std::int8_t, decltype(kI32)> kI8;
  for (Index slice = 0; slice < count; ++slice, x += RoundedSlice::kSize) {
    RoundedSlice& rounded = out[slice * step];
    // As integers, magnitudes keep their order, and NaN is the highest.
    auto highest = hn::BitCast(kI32, splat(kLeastMagnitude));
    for (Index i = 0; i < RoundedSlice::kSize; i += kLanes) {
      highest = hn::Max(highest, hn::BitCast(kI32, hn::Abs(load(x + i))));
    }
    const float magnitude = hn::GetLane(hn::BitCast(kF32, hn::MaxOfLanes(kI32, highest)));
    const Floats factor = splat(RoundedSlice::kMaxLevel / magnitude);
    rounded.unit = magnitude / RoundedSlice::kMaxLevel;
    for (Index half = 0; half < 2; ++half) {
      auto sums = hn::Zero(kI32);
      for (Index i = half * kHalf; i < (half + 1) * kHalf; i += kLanes) {
        const Floats scaled = hn::Mul(load(x + i), factor);
        const auto levels = hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(scaled), scaled));
        hn::StoreU(hn::DemoteTo(kI8, levels), kI8, rounded.levels + i);
        sums = hn::Add(sums, levels);
      }
      rounded.half_sums[half] = static_cast<float>(hn::GetLane(hn::SumOfLanes(kI32, sums)));
    }
    rounded.sum = rounded.half_sums[0] + rounded.half_sums[1];
  }
}

void softmax_columns(Rows<float> scores, Index keys, Index queries, RunningSoftmax softmax,
                     Rows<float> totals, Index dim) {
  for (Index q = 0; q < queries; q += kLanes) {
    // A NaN score may be missed here, but then it makes its weight NaN below.
    const Floats before = load(softmax.highest + q);
    Floats top = before;
    Floats other_top = load(scores[keys - 1] + q);
    for (Index key = 0; key + 1 < keys; key += 2) {
      top = hn::Max(top, load(scores[key] + q));
      other_top = hn::Max(other_top, load(scores[key + 1] + q));
    }
    top = hn::Max(top, other_top);

    Floats added = splat(0);
    for (Index key = 0; key < keys; ++key) {
      const Floats weight = softmax_exp(hn::Sub(load(scores[key] + q), top));
      store(weight, scores[key] + q);
      added = hn::Add(added, weight);
    }

    const Floats decay = softmax_exp(hn::Sub(before, top));
    store(top, softmax.highest + q);
    store(hn::MulAdd(load(softmax.sum + q), decay, added), softmax.sum + q);
    if (hn::AllTrue(kF32, hn::Eq(before, top))) continue;
    for (Index i = 0; i < dim; ++i) store(hn::Mul(load(totals[i] + q), decay), totals[i] + q);
  }
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
