// Products with few rows, whose speed is that of reading the other operand. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

/// The most rows of x whose sums stay in registers.
constexpr int kGroupRows = kRegisters / 8;

/// Calls visit(first row, size) for groups of rows, where the size is a compile-time constant.
template <int kMost, typename Visit>
HWY_INLINE void for_each_group(Index rows, Visit visit, Index row = 0) {
  for (; row + kMost <= rows; row += kMost) visit(row, std::integral_constant<int, kMost>());
  if constexpr (kMost > 1) for_each_group<kMost / 2>(rows, visit, row);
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
template <int kCount, typename T>
HWY_INLINE void dot_tile(Rows<const float> x, Rows<const T> w, const Index* picks, Index columns,
                         Index ahead, Rows<float> out) {
  constexpr Index kLine = kCacheLine / sizeof(T);
  Floats sums[kCount][kDotRows];
  clear(sums);
  const auto add_vector = [&](Index k) WICK_INLINE_LAMBDA {
    Floats xs[kCount];
    WICK_UNROLL
    for (int i = 0; i < kCount; ++i) xs[i] = load(x[i] + k);
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) {
      const Floats weights = load(w[picks[j]] + k);
      WICK_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i][j] = hn::MulAdd(xs[i], weights, sums[i][j]);
    }
  };
  Index k = 0;
  for (; k + kLine <= columns; k += kLine) {
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) prefetch(w[picks[j]] + k, ahead);
    for (Index lane = 0; lane < kLine; lane += kLanes) add_vector(k + lane);
  }
  for (; k < columns; k += kLanes) add_vector(k);
  WICK_UNROLL
  for (int i = 0; i < kCount; ++i) {
    float dots[kDotRows];
    sum_lanes_of_four(sums[i], dots);
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) out[i][picks[j]] = dots[j];
  }
}

template <typename T>
HWY_NOINLINE void dot_typed_rows(Rows<const float> x, Index x_rows, Rows<const T> w, Index rows,
                                 Index columns, Index ahead, Rows<float> out) {
  const Index whole = columns / kLanes * kLanes;
  // A tile takes a row from each quarter of w, since memory is fastest as a few long streams.
  const Index quarter = ceil_div(rows, kDotRows);
  for (Index row = 0; row < quarter; ++row) {
    Index picks[kDotRows];
    WICK_UNROLL
    for (int j = 0; j < kDotRows; ++j) picks[j] = std::min(row + j * quarter, rows - 1);
    for_each_group<kGroupRows>(x_rows, [&](Index i, auto count) WICK_INLINE_LAMBDA {
      dot_tile<count()>(x.from(i), w, picks, whole, ahead, out.from(i));
    });
  }
  for (Index i = 0; whole < columns && i < x_rows; ++i) {
    const Floats rest = load_some(x[i] + whole, columns - whole);
    for (Index j = 0; j < rows; ++j) {
      out[i][j] += sum_of_lanes(hn::Mul(rest, load_some(w[j] + whole, columns - whole)));
    }
  }
}

void dot_rows(Rows<const float> x, Index x_rows, StoredRows w, Index rows, Index columns,
              Index ahead, Rows<float> out) {
  with_elements(w.data, w.dtype, [=]<typename T>(const T* data) HWY_ATTR {
    dot_typed_rows<T>(x, x_rows, {data, w.stride}, rows, columns, ahead, out);
  });
}

template <int kCount, int kVectors, typename T>
HWY_INLINE void add_tile(Rows<const float> x, Rows<const T> w, Index rows, Index ahead,
                         Rows<float> out) {
  Floats sums[kCount][kVectors];
  clear(sums);
  for (Index row = 0; row < rows; ++row) {
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      if (j * kLanes * sizeof(T) % kCacheLine == 0) prefetch(w[row] + j * kLanes, ahead);
      const Floats values = load(w[row] + j * kLanes);
      WICK_UNROLL
      for (int i = 0; i < kCount; ++i)
        sums[i][j] = hn::MulAdd(splat(x[i][row]), values, sums[i][j]);
    }
  }
  store_tile(sums, true, out);
}

template <typename T>
HWY_NOINLINE void add_typed_rows(Rows<const float> x, Index x_rows, Rows<const T> w, Index rows,
                                 Index columns, Index ahead, Rows<float> out) {
  constexpr int kVectors = 4;
  Index column = 0;
  for (; column + kVectors * kLanes <= columns; column += kVectors * kLanes) {
    for_each_group<kGroupRows>(x_rows, [&](Index i, auto count) WICK_INLINE_LAMBDA {
      add_tile<count(), kVectors>(x.from(i), w.from(0, column), rows, ahead, out.from(i, column));
    });
  }
  for (; column + kLanes <= columns; column += kLanes) {
    for_each_group<kGroupRows>(x_rows, [&](Index i, auto count) WICK_INLINE_LAMBDA {
      add_tile<count(), 1>(x.from(i), w.from(0, column), rows, ahead, out.from(i, column));
    });
  }
  for (Index row = 0; column < columns && row < rows; ++row) {
    const Floats values = load_some(w[row] + column, columns - column);
    for (Index i = 0; i < x_rows; ++i) {
      store(hn::MulAdd(splat(x[i][row]), values, load(out[i] + column)), out[i] + column);
    }
  }
}

void add_rows(Rows<const float> x, Index x_rows, StoredRows w, Index rows, Index columns,
              Index ahead, Rows<float> out) {
  with_elements(w.data, w.dtype, [=]<typename T>(const T* data) HWY_ATTR {
    add_typed_rows<T>(x, x_rows, {data, w.stride}, rows, columns, ahead, out);
  });
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
