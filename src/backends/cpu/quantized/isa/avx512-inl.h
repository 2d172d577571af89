// What AVX-512 has with and without VNNI. A part of both files.
#include <immintrin.h>

#define WICK_VECTOR_BYTES 64
#include "backends/cpu/quantized/isa/vectors-inl.h"

namespace wick::cpu {
namespace {

constexpr int kStrips = 2;

// The masked forms keep GCC 12 from warning of uninitialized values in its own header.
constexpr __mmask16 kAllLanes = 0xFFFF;

Floats multiply_add(Floats a, Floats b, Floats c) {
  return bits_as<Floats>(
      _mm512_fmadd_ps(bits_as<__m512>(a), bits_as<__m512>(b), bits_as<__m512>(c)));
}

Floats widen_halves(const Byte* from) {
  return bits_as<Floats>(_mm512_maskz_cvtph_ps(kAllLanes, load<__m256i>(from)));
}

/// Of each lane, `set` if its index has kBit, and else `clear`.
template <int kBit>
__m512i choose(__m512i indices, __m512i clear, __m512i set) {
  return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(indices, _mm512_set1_epi32(kBit)), clear,
                                 set);
}

/// table[index % kCount]. One permutation covers two vectors of it.
template <int kCount>
__m512i permute(const std::uint32_t* table, __m512i indices) {
  constexpr int kHalf = kCount / 2;
  if constexpr (kHalf == kLanes) {
    return _mm512_permutex2var_epi32(load<__m512i>(table), indices, load<__m512i>(table + kHalf));
  } else {
    return choose<kHalf>(indices, permute<kHalf>(table, indices),
                         permute<kHalf>(table + kHalf, indices));
  }
}

/// A grid with its second half in the high nibbles of its first, which halves the permutations.
template <const auto& kGrid>
struct alignas(kCacheLine) FoldedGrid {
  static constexpr int kCount = std::size(kGrid.entries) / 2;

  consteval FoldedGrid() {
    for (int i = 0; i < kCount; ++i) entries[i] = kGrid.entries[i] | kGrid.entries[kCount + i] << 4;
  }

  std::uint32_t entries[kCount] = {};
};

template <const auto& kGrid>
Words gather(Words words) {
  // Up to here, permuting all of a grid takes less time than one gather instruction.
  constexpr int kMaxPermuted = 256;
  const auto indices = bits_as<__m512i>(words);
  if constexpr (std::size(kGrid.entries) <= kMaxPermuted) {
    static constexpr FoldedGrid<kGrid> kFolded;
    const __m512i both = permute<kFolded.kCount>(kFolded.entries, indices);
    return bits_as<Words>(
        choose<kFolded.kCount>(indices, both, bits_as<__m512i>(bits_as<Words>(both) >> 4)));
  } else {
    return bits_as<Words>(
        _mm512_mask_i32gather_epi32(__m512i{}, kAllLanes, indices, kGrid.entries, kWordBytes));
  }
}

Words look_up(Table table, Words codes) {
  const __m512i tables = _mm512_maskz_broadcast_i32x4(kAllLanes, bits_as<__m128i>(table));
  return bits_as<Words>(_mm512_shuffle_epi8(tables, bits_as<__m512i>(codes)));
}

}  // namespace
}  // namespace wick::cpu
