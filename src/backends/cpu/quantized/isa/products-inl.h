// The product of a panel and some tokens, which ends each instruction set's file.
//
// One slice of the panel at a time, kStrips strips of it are unpacked into registers, where they
// meet all the tokens, kTokens at once. So the same loop serves one token and many.
#include "backends/cpu/quantized/isa/unpack-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStripsInPanel = kPanelRows / kLanes;

/// How many bytes past the current tile each plane is prefetched. More gains nothing, since a
/// thread's run of panels is short, and what is fetched beyond its end is wasted.
constexpr Index kPlaneAhead = 256;

/// The sums of one token.
using PanelSums = Floats[kStripsInPanel];

/// A slice of kStrips strips, unpacked.
template <typename Format>
class Weights {
 public:
  /// The slice is number kSlice of its block.
  template <int kSlice>
  void unpack(const PanelTile& tile, Index first_strip) {
    WICK_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      const Strip<Format> strip{tile, (first_strip + s) * kLanes};
      for_each_constant<kQuadsInSlice / 2>([&]<int kPiece> {
        strip.template unpack_piece<kSlice * kQuadsInSlice / 2 + kPiece>(&quads_[s][2 * kPiece]);
      });
      for_each_constant<kGroups>([&]<int kGroup> {
        scales_[s][kGroup] = strip.template scale<kSlice * kGroups + kGroup>();
        if constexpr (blocks::kHasMinimums<Format>) {
          minimums_[s][kGroup] = strip.template minimum<kSlice * kGroups + kGroup>();
        }
      });
    }
  }

  template <int kCount>
  void add_to(PanelSums* sums, Index first_strip, const RoundedSlice* x) const {
    Floats slice_sums[kCount][kStrips];
    WICK_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      Ints dots[kCount][kStrips] = {};
      dot(group, x, dots);
      WICK_UNROLL
      for (int t = 0; t < kCount; ++t) {
        WICK_UNROLL
        for (int s = 0; s < kStrips; ++s) {
          Floats& sum = slice_sums[t][s];
          const float inputs = kGroups == 1 ? x[t].sum : x[t].half_sums[group];
          Floats product = convert_lanes<Floats>(dots[t][s]);
          // This is exact, since the integers stay below 2^24.
          if constexpr (Bytes::kZero != 0) {
            product = multiply_add(splat(-Bytes::kZero), splat(inputs), product);
          }
          sum = group == 0 ? product * scales_[s][group] : product * scales_[s][group] + sum;
          if constexpr (blocks::kHasMinimums<Format>) sum -= minimums_[s][group] * inputs;
          if (group == kGroups - 1) sums[t][first_strip + s] += sum * x[t].unit;
        }
      }
    }
  }

 private:
  using Bytes = Levels<Format>;

  static constexpr int kGroups = RoundedSlice::kSize / Format::kGroup;
  static_assert(kGroups == 1 || kGroups == 2);
  static constexpr int kQuadsInGroup = kQuadsInSlice / kGroups;
  /// As many quads as cannot overflow a partial sum.
  static constexpr int kRun = std::clamp<int>(
      std::bit_floor<unsigned>(kMaxPartialSum / (2 * Bytes::kLargest * RoundedSlice::kMaxLevel)), 1,
      kQuadsInGroup);

  /// Of the levels in one group. The tokens take turns, since each sum waits for the one before.
  template <int kCount>
  void dot(int group, const RoundedSlice* x, Ints (&dots)[kCount][kStrips]) const {
    WICK_UNROLL
    for (int run = 0; run < kQuadsInGroup; run += kRun) {
      const int first = group * kQuadsInGroup + run;
      WICK_UNROLL
      for (int t = 0; t < kCount; ++t) {
        Words quads[kRun];
        WICK_UNROLL
        for (int i = 0; i < kRun; ++i) {
          quads[i] = Words{} + load<std::uint32_t>(x[t].levels + (first + i) * kQuadSize);
        }
        WICK_UNROLL
        for (int s = 0; s < kStrips; ++s) {
          dots[t][s] = add_products<Bytes::kSigned, kRun>(dots[t][s], quads_[s] + first, quads);
        }
      }
    }
  }

  Words quads_[kStrips][kQuadsInSlice];
  Floats scales_[kStrips][kGroups];
  Floats minimums_[kStrips][kGroups];
};

/// FP8's levels are too far apart for integers. This adds one slice, for kCount tokens, in floats.
template <typename Format, int kSlice, int kCount>
void add_fp8_slice(const PanelTile& tile, const RoundedSlice* x, PanelSums* sums) {
  constexpr int kAtOnce = std::min(kCount == 1 ? 4 : 2, kStripsInPanel);
  // Moved into an f32's fields, a code is its level times 2^-129. The inputs make up for most.
  float inputs[kCount][RoundedSlice::kSize];
  for (int t = 0; t < kCount; ++t) {
    for (int i = 0; i < RoundedSlice::kSize; ++i)
      inputs[t][i] = static_cast<float>(x[t].levels[i]) * 0x1p100F;
  }
  for (Index first = 0; first < kStripsInPanel; first += kAtOnce) {
    Floats dots[kCount][kAtOnce] = {};
    for_each_constant<RoundedSlice::kSize>([&]<int kColumn> {
      WICK_UNROLL
      for (int s = 0; s < kAtOnce; ++s) {
        const Words quad = Strip<Format>{tile, (first + s) * kLanes}
                               .template codes<kSlice * kQuadsInSlice + kColumn / kQuadSize>();
        const Ints at_top = bits_as<Ints>(quad << (24 - kColumn % kQuadSize * 8));
        const auto weights = bits_as<Floats>(bits_as<Words>(at_top >> 4) & 0x87F00000);
        WICK_UNROLL
        for (int t = 0; t < kCount; ++t)
          dots[t][s] = multiply_add(weights, splat(inputs[t][kColumn]), dots[t][s]);
      }
    });
    WICK_UNROLL
    for (int s = 0; s < kAtOnce; ++s) {
      const Floats scale = Strip<Format>{tile, (first + s) * kLanes}.template scale<0>() * 0x1p29F;
      WICK_UNROLL
      for (int t = 0; t < kCount; ++t) sums[t][first + s] += dots[t][s] * scale * x[t].unit;
    }
  }
}

template <typename Format, int kSlice>
void add_slice(const PanelTile& tile, const RoundedSlice* x, Index tokens, PanelSums* sums) {
  if constexpr (Format::kIsFp8) {
    constexpr int kCount = 4;
    Index t = 0;
    for (; t + kCount <= tokens; t += kCount)
      add_fp8_slice<Format, kSlice, kCount>(tile, x + t, sums + t);
    for (; t < tokens; ++t) add_fp8_slice<Format, kSlice, 1>(tile, x + t, sums + t);
  } else {
#pragma GCC unroll 1
    for (Index strip = 0; strip < kStripsInPanel; strip += kStrips) {
      Weights<Format> weights;
      weights.template unpack<kSlice>(tile, strip);
      Index t = 0;
      for (; kTokens > 1 && t + kTokens <= tokens; t += kTokens) {
        weights.template add_to<kTokens>(sums + t, strip, x + t);
      }
      for (; t < tokens; ++t) weights.template add_to<1>(sums + t, strip, x + t);
    }
  }
}

/// Fetches one slice's part of what lies ahead in each plane. The memory need not exist.
/// GCC takes a function that only prefetches to do nothing, unless it has to inline it first.
template <typename Format, int kSlice, int kPlane = 0>
[[gnu::always_inline]] inline void prefetch(const PanelTile& tile) {
  constexpr int kSlices = Format::kSize / RoundedSlice::kSize;
  constexpr int kShare = tile_layout<Format>().share_bytes(kPlane);
  constexpr int kLines = (kShare + kCacheLine - 1) / kCacheLine;
  // A slice has bits all over its tile, so what is fetched meanwhile lies beyond that.
  const auto ahead = reinterpret_cast<std::uintptr_t>(tile.shares[kPlane]) + kShare + kPlaneAhead;
  WICK_UNROLL
  for (int line = kSlice * kLines / kSlices; line < (kSlice + 1) * kLines / kSlices; ++line) {
    WICK_PREFETCH(reinterpret_cast<const char*>(ahead + line * kCacheLine));
  }
  if constexpr (kPlane + 1 < kPlanes) prefetch<Format, kSlice, kPlane + 1>(tile);
}

template <typename Format>
void advance(PanelTile& tile) {
  for_each_constant<kPlanes>([&]<int kPlane> {
    constexpr int kShare = tile_layout<Format>().share_bytes(kPlane);
    tile.shares[kPlane] += kShare;
  });
}

/// Without the loop over tokens, weights go from their loads straight into the products.
template <typename Format, bool kOneToken>
[[gnu::flatten, gnu::noinline]] void add_panel(const PanelProduct& product, PanelSums* sums) {
  constexpr int kSlices = Format::kSize / RoundedSlice::kSize;
  const Index tokens = kOneToken ? 1 : product.tokens;
  const RoundedSlice* x = product.x;
  const RoundedSlice* const end = x + product.slices * tokens;
  PanelTile tile = product.tile;
  while (x < end) {
    for_each_constant<kSlices>([&]<int kSlice> {
      // Or else GCC puts all the slices' prefetches first, and the memory idles between bursts.
      WICK_KEEP_ORDER();
      prefetch<Format, kSlice>(tile);
      add_slice<Format, kSlice>(tile, x, tokens, sums);
      x += tokens;
    });
    advance<Format>(tile);
  }
}

void multiply(const PanelProduct& product) {
  PanelSums sums[PanelProduct::kMaxTokens];
  std::memset(sums, 0, product.tokens * sizeof(PanelSums));
  with_block_format(product.dtype, [&]<typename Format>(Format) {
    // With a grid, the loop is little beside the look-ups.
    if (product.tokens == 1) return add_panel<Format, !Format::kHasGrid>(product, sums);
    add_panel<Format, false>(product, sums);
  });
  for (Index t = 0; t < product.tokens; ++t) {
    std::memcpy(product.out.data + t * product.out.stride, sums[t], sizeof(PanelSums));
  }
}

}  // namespace
}  // namespace wick::cpu
