// Products with float weights that have been packed into strips. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of the strip and one element of x fill the registers.
constexpr int kStripTokens = 6;
constexpr int kStripVectors = kRegisters / 8;
constexpr Index kStripColumns = kStripVectors * kLanes;

/// Memory that is fetched a step at a time, one for each row of a strip.
struct Stream {
  std::uintptr_t address;
  Index step;
};

template <int kTokens, typename T>
HWY_NOINLINE void multiply_strip_tile(Rows<const float> x, Index tokens, const T* strip,
                                      Index depth, Stream upcoming, Rows<float> out) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens) {
      return multiply_strip_tile<kTokens - 1>(x, tokens, strip, depth, upcoming, out);
    }
  }
  Floats sums[kTokens][kStripVectors];
  clear(sums);
  for (Index k = 0; k < depth; ++k, strip += kStripColumns, upcoming.address += upcoming.step) {
    hwy::Prefetch(reinterpret_cast<const char*>(upcoming.address));
    Floats weights[kStripVectors];
    WICK_UNROLL
    for (int j = 0; j < kStripVectors; ++j) weights[j] = load(strip + j * kLanes);
    WICK_UNROLL
    for (int i = 0; i < kTokens; ++i) {
      const Floats factor = splat(x[i][k]);
      WICK_UNROLL
      for (int j = 0; j < kStripVectors; ++j)
        sums[i][j] = hn::MulAdd(factor, weights[j], sums[i][j]);
    }
  }
  store_tile(sums, false, out);
}

void multiply_strip(Rows<const float> x, Index tokens, StoredRows strip, Index depth,
                    Rows<float> out) {
  with_elements(strip.data, strip.dtype, [=]<typename T>(const T* data) HWY_ATTR {
    // The tiles are even, since short ones wait on their own sums. They share out the next strip.
    const Index tiles = ceil_div(tokens, kStripTokens);
    Stream upcoming{reinterpret_cast<std::uintptr_t>(data + depth * kStripColumns),
                    ceil_div(kStripColumns * sizeof(T), tiles)};
    for (Index tile = 0, token = 0; tile < tiles; ++tile) {
      const Index count = ceil_div(tokens - token, tiles - tile);
      multiply_strip_tile<kStripTokens>(x.from(token), count, data, depth, upcoming,
                                        out.from(token));
      token += count;
      upcoming.address += depth * upcoming.step;
    }
  });
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
