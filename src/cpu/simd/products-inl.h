// The two kernels that every matrix product runs on. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of b and one element of a fill the registers.
constexpr int kTileRows = kRegisters / 4;
constexpr int kTileVectors = 3;

template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Product& product, Index row, Index column) {
  const Rows<float> c = product.c.from(row, column);
  Floats sums[kRows][kVectors];
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = splat(0);
  }
  const Rows<const float> a = product.a.from(row);
  const Rows<const float> b = product.b.from(0, column);
  for (Index k = 0; k < product.depth; ++k) {
    Floats b_row[kVectors];
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) b_row[j] = load(b[k] + j * kLanes);
    WICK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Floats factor = splat(a[i][k * product.a_step]);
      WICK_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, b_row[j], sums[i][j]);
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
HWY_NOINLINE void multiply_column(const Product& product, Index column, Index row = 0) {
  for (; row + kRows <= product.rows; row += kRows) {
    multiply_tile<kRows, kVectors>(product, row, column);
  }
  if constexpr (kRows > 1) {
    if (row < product.rows) multiply_column<kVectors, kRows / 2>(product, column, row);
  }
}

void multiply(const Product& product) {
  for (Index column = 0; column < product.columns;) {
    // A tile of one vector waits on its loads, so four are taken as two and two.
    const Index left = (product.columns - column) / kLanes;
    const Index vectors = left == 4 ? 2 : std::min<Index>(left, kTileVectors);
    if (vectors == 3) multiply_column<3>(product, column);
    if (vectors == 2) multiply_column<2>(product, column);
    if (vectors == 1) multiply_column<1>(product, column);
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

/// sums[i][j] += x[i] × w[j], lane by lane.
template <int kCount>
HWY_INLINE void add_products(const Floats* x, const Floats* w, Floats (*sums)[kDotRows]) {
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) sums[i][j] = hn::MulAdd(x[i], w[j], sums[i][j]);
  }
}

/// The dot products of kCount rows of x with four of w, over whole vectors.
template <int kCount, typename T>
HWY_INLINE void dot_tile(Rows<const float> x, const T* const* w, Index depth, Index ahead,
                         Rows<float> out) {
  Floats sums[kCount][kDotRows];
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) sums[i][j] = splat(0);
  }
  for (Index k = 0; k < depth; k += kLanes) {
    Floats xs[kCount];
    Floats ws[kDotRows];
    WICK_UNROLL
    for (int i = 0; i < kCount; ++i) xs[i] = load(x[i] + k);
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) {
      ws[j] = load(w[j] + k);
      prefetch(w[j] + k, ahead);
    }
    add_products<kCount>(xs, ws, sums);
  }
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) sum_lanes_of_four(sums[i], out[i]);
}

template <typename T>
HWY_NOINLINE void dot_typed_rows(Rows<const float> x, Index x_rows, Rows<const T> w, Index w_rows,
                                 Index depth, Rows<float> out) {
  constexpr int kMaxCount = kRegisters / 8;
  const Index whole = depth / kLanes * kLanes;
  const Index ahead = kDotRows * w.stride * Index{sizeof(T)};
  for (Index j = 0; j < w_rows; j += kDotRows) {
    // Past the last row, the tile repeats it.
    const Index rows = std::min<Index>(kDotRows, w_rows - j);
    const T* tile[kDotRows];
    for (Index r = 0; r < kDotRows; ++r) tile[r] = w[j + std::min(r, rows - 1)];
    for (Index i = 0; i < x_rows;) {
      float sums[kMaxCount][kDotRows];
      const Rows<float> to = rows == kDotRows ? out.from(i, j) : Rows<float>{sums[0], kDotRows};
      const Index count = x_rows - i >= kMaxCount ? kMaxCount : std::min<Index>(x_rows - i, 2);
      if (count == kMaxCount) {
        dot_tile<kMaxCount>(x.from(i), tile, whole, ahead, to);
      } else if (count == 2) {
        dot_tile<2>(x.from(i), tile, whole, ahead, to);
      } else {
        dot_tile<1>(x.from(i), tile, whole, ahead, to);
      }
      for (Index t = 0; rows < kDotRows && t < count; ++t) {
        std::copy_n(sums[t], rows, out[i + t] + j);
      }
      i += count;
    }
  }
  for (Index i = 0; whole < depth && i < x_rows; ++i) {
    const Floats rest = load_some(x[i] + whole, depth - whole);
    for (Index j = 0; j < w_rows; ++j) {
      out[i][j] += sum_of_lanes(hn::Mul(rest, load_some(w[j] + whole, depth - whole)));
    }
  }
}

void dot_rows(Rows<const float> x, Index x_rows, StoredRows w, Index w_rows, Index depth,
              Rows<float> out) {
  with_elements(w.data, w.dtype, [=]<typename T>(const T* data) HWY_ATTR {
    dot_typed_rows<T>(x, x_rows, {data, w.stride}, w_rows, depth, out);
  });
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
