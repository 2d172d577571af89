// The register tile of gemm-inl.h, for convolutions. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

/// So many rows of a tile's `b` stay in the L1 cache.
constexpr Index kGatheredDepth = 128;

template <int kRows, int kVectors>
HWY_INLINE void gathered_tile(const GatheredProduct& product, Index row, Index column) {
  Floats sums[kRows][kVectors];
  const float* a[kRows];
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    a[i] = product.a + product.rows[row + i];
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = splat(0);
  }
  const float* b = product.b[0] + column;
  const Index b_stride = product.b.stride;
  for (const Index offset : product.depth) {
    Floats b_row[kVectors];
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) b_row[j] = load(b + j * kLanes);
    b += b_stride;
    WICK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Floats factor = splat(a[i][offset]);
      WICK_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, b_row[j], sums[i][j]);
    }
  }
  const Rows<const float> addend = product.addend.from(row, column);
  const Rows<float> c = product.c.from(row, column);
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      store(hn::Add(sums[i][j], load(addend[i] + j * kLanes)), c[i] + j * kLanes);
    }
  }
}

template <int kVectors, int kRows = kTileRows>
HWY_NOINLINE void gathered_column(const GatheredProduct& product, Index column, Index row = 0) {
  const Index rows = std::ssize(product.rows);
  for (; row + kRows <= rows; row += kRows) gathered_tile<kRows, kVectors>(product, row, column);
  if constexpr (kRows > 1) {
    if (row < rows) gathered_column<kVectors, kRows / 2>(product, column, row);
  }
}

void multiply_gathered(const GatheredProduct& product) {
  const Index depth = std::ssize(product.depth);
  const Index step = ceil_div(depth, ceil_div(depth, kGatheredDepth));
  GatheredProduct part = product;
  for (Index k = 0; k < depth; k += step, part.addend = product.c) {
    part.depth = product.depth.subspan(k, std::min(step, depth - k));
    part.b = product.b.from(k);
    for (Index column = 0; column < product.columns;) {
      const Index vectors = vectors_in_next_tile(product.columns - column);
      if (vectors == 3) gathered_column<3>(part, column);
      if (vectors == 2) gathered_column<2>(part, column);
      if (vectors == 1) gathered_column<1>(part, column);
      column += vectors * kLanes;
    }
  }
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
