// Linear attention, token by token. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

/// The rows of a state are independent, so a few go through all the tokens while they are in the
/// cache. `kWhole` says that they consist of whole vectors.
template <int kRows, bool kWhole>
HWY_INLINE void recur_rows(const Recurrence& r, Index first) {
  const Rows<float> state = r.state.from(first);
  const Index dim = r.dim;
  const auto read = [=](const float* row, Index i) WICK_INLINE_LAMBDA {
    return kWhole || i + kLanes <= dim ? load(row + i) : load_some(row + i, dim - i);
  };
  for (Index token = 0; token < r.tokens; ++token) {
    const float* const q = r.q[token];
    const float* const k = r.k[token];
    const Floats decay = splat(r.decay[token]);
    Floats sums[1][kRows];
    clear(sums);
    for (Index i = 0; r.erases && i < dim; i += kLanes) {
      const Floats key = read(k, i);
      WICK_UNROLL
      for (int row = 0; row < kRows; ++row)
        sums[0][row] = hn::MulAdd(read(state[row], i), key, sums[0][row]);
    }
    Floats updates[kRows];
    WICK_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats value = splat(r.v[token][first + row]);
      updates[row] = hn::Mul(splat(r.gain[token]),
                             hn::NegMulAdd(decay, hn::SumOfLanes(kF32, sums[0][row]), value));
    }
    clear(sums);
    for (Index i = 0; i < dim; i += kLanes) {
      const Floats key = read(k, i);
      const Floats query = read(q, i);
      WICK_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float* const at = state[row] + i;
        const Floats next = hn::MulAdd(updates[row], key, hn::Mul(decay, read(state[row], i)));
        kWhole || i + kLanes <= dim ? store(next, at) : store_some(next, dim - i, at);
        sums[0][row] = hn::MulAdd(next, query, sums[0][row]);
      }
    }
    WICK_UNROLL
    for (int row = 0; row < kRows; ++row) r.out[token][first + row] = sum_of_lanes(sums[0][row]);
  }
}

void recur(const Recurrence& recurrence) {
  constexpr int kRows = kRegisters / 4;
  Index row = 0;
  for (; recurrence.dim % kLanes == 0 && row + kRows <= recurrence.values; row += kRows) {
    for (Index i = 0; i < kRows * recurrence.dim; i += kCacheLine / Index{sizeof(float)})
      prefetch(recurrence.state[row] + i, 2 * kStreamAhead);
    recur_rows<kRows, true>(recurrence, row);
  }
  for (; row < recurrence.values; ++row) recur_rows<1, false>(recurrence, row);
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
