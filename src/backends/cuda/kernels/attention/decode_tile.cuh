#pragma once

#include "backends/cuda/kernels/cache_codes.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace wick::cuda {

/// A warp's attention of up to eight heads over tiles of 16 keys, which go from memory straight to
/// the tensor cores. The products are transposed, so that the heads fill their narrow side.
///
/// With g = lane / 4 and q = lane % 4, a thread has keys g and g + 8, and of every 32 of their
/// elements the q-th eight. It has values 2q, 2q + 1, 2q + 8 and 2q + 9, and of every 64 of their
/// columns the g-th eight; of 8-bit codes, twice as many of each. Its scores and its results are
/// for heads 2q and 2q + 1.
template <typename T, typename Stored, int kDim>
class DecodeTile {
 public:
  using Vector = Vec<u32, 4>;
  using Piece = CachePiece<T, Stored>;
  static constexpr int kWidth = 8;
  static constexpr int kKeySteps = kDim / 32;
  static constexpr int kValueSteps = ceil_div(kDim, 64);

  /// So many neighbouring pieces fill one load.
  static constexpr int kRun = sizeof(Stored) == 1 && kDim % 128 == 0 ? 2 : 1;
  using Run = Piece[kRun];

  static int g() { return lane_index() / 4; }
  static int q() { return lane_index() % 4; }

  struct Place {
    int key, element;
  };

  // `load(this lane's first place, how much further, run)` may replace a run by what lies there.

  void load_keys(auto load) {
#pragma unroll
    for (int i = 0; i < 2 * kKeySteps; i += kRun) {
      load(Place{g(), key_element(0)}, Place{i / kKeySteps * 8, i % kKeySteps * 32},
           keys_[i / kKeySteps][i % kKeySteps / kRun]);
    }
  }

  void load_values(auto load) {
#pragma unroll
    for (int i = 0; i < 4 * kValueSteps; i += kRun) {
      const int row = i / kValueSteps;
      const int step = i % kValueSteps;
      if (has_columns(step)) {
        load(Place{2 * q(), value_column(0)}, Place{row % 2 + row / 2 * 8, step * 64},
             values_[row][step / kRun]);
      }
    }
  }

  /// `query` is that of head g. Score i is for key g + 8 × (i / 2).
  void multiply_keys(const T* query, float (&scores)[4]) const {
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
      const Vector b = *reinterpret_cast<const Vector*>(query + key_element(step));
      const Vector upper = keys_[0][step / kRun][step % kRun].template pairs<T>();
      const Vector lower = keys_[1][step / kRun][step % kRun].template pairs<T>();
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        mma_k16<T>(scores, {upper[i], lower[i], upper[i + 1], lower[i + 1]}, b[i], b[i + 1]);
      }
    }
  }

  /// The scores are logarithms to the base 2.
  void add_values(float (&scores)[4]) {
#pragma unroll
    for (int head = 0; head < 2; ++head) {
      const float top =
          across_keys(fmaxf(top_[head], fmaxf(scores[head], scores[head + 2])), Larger{});
      const float base = top == -kInfinity ? 0 : top;
      const float kept = fast_exp2(top_[head] - base);
      scores[head] = fast_exp2(scores[head] - base);
      scores[head + 2] = fast_exp2(scores[head + 2] - base);
      top_[head] = top;
      total_[head] = kept * total_[head] + scores[head] + scores[head + 2];
#pragma unroll
      for (int i = head; i < kSums; i += 2) sums_[i] *= kept;
    }
    const u32 upper = transpose_matrix(pack<T>(scores[0], scores[1]));
    const u32 lower = transpose_matrix(pack<T>(scores[2], scores[3]));
#pragma unroll
    for (int step = 0; step < kValueSteps; ++step) {
      Vector rows[4];
#pragma unroll
      for (int row = 0; row < 4; ++row)
        rows[row] = values_[row][step / kRun][step % kRun].template pairs<T>();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto paired = [&](int row, u32 halves) {
          return __byte_perm(rows[row][i], rows[row + 1][i], halves);
        };
        constexpr u32 kLow = 0x5410;
        constexpr u32 kHigh = 0x7632;
        mma_k16<T>(&sums_[4 * (4 * step + i)],
                   {paired(0, kLow), paired(0, kHigh), paired(2, kLow), paired(2, kHigh)}, upper,
                   lower);
      }
    }
  }

  /// Each head's weighted mean of the values, and the logarithm of its weights' sum.
  template <int kHeads>
  void store(float (&means)[kHeads][kDim], float (&log_weights)[kHeads]) const {
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float total = across_keys(total_[own], Plus{});
      const int head = 2 * q() + own;
      if (head >= kHeads) continue;
      if (g() == 0) log_weights[head] = top_[own] + __log2f(total);
      const float factor = total == 0 ? 0 : __frcp_rn(total);
#pragma unroll
      for (int step = 0; step < kValueSteps; ++step) {
        Vec<float, kWidth> mean;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) mean[i] = sums_[2 * (step * kWidth + i) + own] * factor;
        if (has_columns(step)) store_floats<float>(means[head], value_column(step), mean);
      }
    }
  }

 private:
  static constexpr int kSums = 2 * kWidth * kValueSteps;

  static int key_element(int step) {
    return ((step / kRun * 4 + q()) * kRun + step % kRun) * kWidth;
  }
  static int value_column(int step) {
    return ((step / kRun * 8 + g()) * kRun + step % kRun) * kWidth;
  }
  static bool has_columns(int step) { return (step + 1) * 64 <= kDim || value_column(step) < kDim; }

  static float across_keys(float x, auto combine) {
#pragma unroll
    for (int mask = 4; mask < kWarpSize; mask *= 2) x = combine(x, shuffle_xor(x, mask));
    return x;
  }

  Run keys_[2][kKeySteps / kRun] = {};
  Run values_[4][kValueSteps / kRun] = {};
  float top_[2] = {-kInfinity, -kInfinity};
  float total_[2] = {};
  float sums_[kSums] = {};
};

}  // namespace wick::cuda
