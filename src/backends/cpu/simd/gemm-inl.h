// The register tile that large matrix products run on. A part of kernels.cpp.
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
  Floats sums[kRows][kVectors];
  clear(sums);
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
  store_tile(sums, product.accumulate, product.c.from(row, column));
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

/// A tile of one vector waits on its loads, so four are taken as two and two.
HWY_INLINE Index vectors_in_next_tile(Index columns_left) {
  const Index left = columns_left / kLanes;
  return left == 4 ? 2 : std::min<Index>(left, kTileVectors);
}

void multiply(const Product& product) {
  const Index tiles =
      ceil_div(product.rows, kTileRows) * ceil_div(product.columns, kTileVectors * kLanes);
  Prefetcher prefetcher(product.upcoming, tiles * ceil_div(product.depth, kPrefetchDepth));
  for (Index column = 0; column < product.columns;) {
    const Index vectors = vectors_in_next_tile(product.columns - column);
    if (vectors == 3) multiply_column<3>(product, column, prefetcher);
    if (vectors == 2) multiply_column<2>(product, column, prefetcher);
    if (vectors == 1) multiply_column<1>(product, column, prefetcher);
    column += vectors * kLanes;
  }
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
