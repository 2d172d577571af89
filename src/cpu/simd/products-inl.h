// The two kernels that every matrix product runs on. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of b and one element of a fill the registers.
constexpr int kTileRows = kRegisters / 4;
constexpr int kTileVectors = 3;

/// How much of the depth a tile multiplies between prefetches.
constexpr Index kPrefetchDepth = 32;

/// Spreads the prefetching of some lines over a number of steps.
class Prefetcher {
 public:
  HWY_INLINE Prefetcher(CacheLines lines, Index steps)
      : next_(lines.data()),
        end_(next_ + lines.size()),
        per_step_(lines.empty() ? 0 : (end_ - next_) / std::max<Index>(steps, 1) + 1) {}

  HWY_INLINE void step() {
    const std::uintptr_t* stop = next_ + std::min<Index>(per_step_, end_ - next_);
    for (; next_ != stop; ++next_) hwy::Prefetch(reinterpret_cast<const char*>(*next_));
  }

 private:
  const std::uintptr_t* next_;
  const std::uintptr_t* end_;
  Index per_step_;
};

template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Product& product, Index row, Index column,
                              Prefetcher& prefetcher) {
  const Rows<float> c = product.c.from(row, column);
  Floats sums[kRows][kVectors];
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = splat(0);
  }
  const Rows<const float> a = product.a.from(row);
  const Rows<const float> b = product.b.from(0, column);
  const Index a_step = product.a_step;
  for (Index k = 0; k < product.depth;) {
    prefetcher.step();
    for (const Index end = std::min(product.depth, k + kPrefetchDepth); k < end; ++k) {
      Floats b_row[kVectors];
      WICK_UNROLL
      for (int j = 0; j < kVectors; ++j) b_row[j] = load(b[k] + j * kLanes);
      WICK_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Floats factor = splat(a[i][k * a_step]);
        WICK_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, b_row[j], sums[i][j]);
      }
    }
  }
  const bool accumulate = product.accumulate;
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      float* out = c[i] + j * kLanes;
      store(accumulate ? hn::Add(sums[i][j], load(out)) : sums[i][j], out);
    }
  }
}

/// The tiles from `row` down, with ever shorter ones for the rest.
template <int kVectors, int kRows = kTileRows>
HWY_NOINLINE void multiply_column(const Product& product, Index column, Prefetcher& prefetcher,
                                  Index row = 0) {
  for (; row + kRows <= product.rows; row += kRows) {
    multiply_tile<kRows, kVectors>(product, row, column, prefetcher);
  }
  if constexpr (kRows > 1) {
    if (row < product.rows) multiply_column<kVectors, kRows / 2>(product, column, prefetcher, row);
  }
}

void multiply(const Product& product) {
  const Index tiles =
      ceil_div(product.rows, kTileRows) * ceil_div(product.columns, kTileVectors * kLanes);
  Prefetcher prefetcher(product.upcoming, tiles * ceil_div(product.depth, kPrefetchDepth));
  for (Index column = 0; column < product.columns;) {
    // A tile of one vector waits on its loads, so four are taken as two and two.
    const Index left = (product.columns - column) / kLanes;
    const Index vectors = left == 4 ? 2 : std::min<Index>(left, kTileVectors);
    if (vectors == 3) multiply_column<3>(product, column, prefetcher);
    if (vectors == 2) multiply_column<2>(product, column, prefetcher);
    if (vectors == 1) multiply_column<1>(product, column, prefetcher);
    column += vectors * kLanes;
  }
}

constexpr int kDotRows = 4;

/// Adds the upper half of a vector to the lower, until four lanes are left.
template <typename Tag>
HWY_INLINE auto fold_to_four(Tag tag, hn::Vec<Tag> x) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return x;
  } else {
    const hn::Half<Tag> half;
    (void)tag;
    return fold_to_four(half, hn::Add(LowerHalf(half, x), UpperHalf(half, x)));
  }
}

/// out[i] = the sum of the lanes of x[i], at a third of the cost of four separate sums.
HWY_INLINE void sum_lanes_of_four(const Floats* x, float* out) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) out[i] = sum_of_lanes(x[i]);
#else
  const auto zip = [](Floats a, Floats b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kF32, a, b), hn::InterleaveUpper(kF32, a, b));
  };
  const Floats blocks = zip(zip(x[0], x[2]), zip(x[1], x[3]));
  hn::StoreU(fold_to_four(kF32, blocks), hn::FixedTag<float, 4>(), out);
#endif
}

/// The dot products, over whole vectors, of kCount rows of x with the rows of w that `picks` names.
template <int kCount, bool kStreaming, typename T>
HWY_INLINE void dot_tile(Rows<const float> x, Rows<const T> w, const Index* picks, Index depth,
                         Rows<float> out) {
  Floats sums[kCount][kDotRows];
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) sums[i][j] = splat(0);
  }
  for (Index k = 0; k < depth; k += kLanes) {
    Floats xs[kCount];
    WICK_UNROLL
    for (int i = 0; i < kCount; ++i) xs[i] = load(x[i] + k);
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) {
      if (kStreaming) prefetch_stream(w[picks[j]] + k);
      const Floats weights = load(w[picks[j]] + k);
      WICK_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i][j] = hn::MulAdd(xs[i], weights, sums[i][j]);
    }
  }
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) {
    float dots[kDotRows];
    sum_lanes_of_four(sums[i], dots);
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) out[i][picks[j]] = dots[j];
  }
}

template <bool kStreaming, typename T>
HWY_NOINLINE void dot_whole_vectors(Rows<const float> x, Index x_rows, Rows<const T> w,
                                    Index w_rows, Index depth, Rows<float> out,
                                    CacheLines upcoming) {
  constexpr int kMaxCount = kRegisters == 32 ? 4 : 3;
  // A tile takes a row from each quarter of w, since memory is fastest as a few long streams.
  const Index quarter = ceil_div(w_rows, kDotRows);
  Prefetcher prefetcher(upcoming, quarter * ceil_div(x_rows, kMaxCount));
  for (Index row = 0; row < quarter; ++row) {
    Index picks[kDotRows];
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) picks[j] = std::min(row + j * quarter, w_rows - 1);
    Index i = 0;
    for (; i + kMaxCount <= x_rows; i += kMaxCount) {
      prefetcher.step();
      dot_tile<kMaxCount, kStreaming>(x.from(i), w, picks, depth, out.from(i));
    }
    if (i < x_rows) prefetcher.step();
    if (x_rows - i >= 2) dot_tile<2, kStreaming>(x.from(i), w, picks, depth, out.from(i));
    if ((x_rows - i) % 2 == 1) {
      dot_tile<1, kStreaming>(x.from(x_rows - 1), w, picks, depth, out.from(x_rows - 1));
    }
  }
}

void dot_rows(Rows<const float> x, Index x_rows, StoredRows stored, Index w_rows, Index depth,
              Rows<float> out, CacheLines upcoming) {
  with_elements(stored.data, stored.dtype, [=]<typename T>(const T* data) HWY_ATTR {
    const Rows<const T> w{data, stored.stride};
    const Index whole = depth / kLanes * kLanes;
    (w.stride == depth ? dot_whole_vectors<true, T>
                       : dot_whole_vectors<false, T>)(x, x_rows, w, w_rows, whole, out, upcoming);
    for (Index i = 0; whole < depth && i < x_rows; ++i) {
      const Floats rest = load_some(x[i] + whole, depth - whole);
      for (Index j = 0; j < w_rows; ++j) {
        out[i][j] += sum_of_lanes(hn::Mul(rest, load_some(w[j] + whole, depth - whole)));
      }
    }
  });
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
