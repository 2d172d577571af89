// Highway compiles this file, with the -inl.h files in it, once for each instruction set.
#include "backends/cpu/simd/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/apply.h"
#include "core/arithmetic.h"

// Leaves AVX-512, AVX2, NEON and the compiler's baseline. Better targets have lower bits, so the
// two ranges take out the later kinds of AVX-512, and all of SVE, in any version of Highway.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                                  \
  ((HWY_AVX3 - 1) | (HWY_NEON - (2LL << HWY_HIGHEST_TARGET_BIT_X86)) | HWY_SSE4 | HWY_SSSE3 | \
   HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>
// These have to follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

// Each builds on those before it.
// clang-format off
#include "backends/cpu/simd/vectors-inl.h"
#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/moves-inl.h"
#include "backends/cpu/simd/elementwise-inl.h"
#include "backends/cpu/simd/rows-inl.h"
#include "backends/cpu/simd/pooling-inl.h"
#include "backends/cpu/simd/gemm-inl.h"
#include "backends/cpu/simd/gathered-inl.h"
#include "backends/cpu/simd/gemv-inl.h"
#include "backends/cpu/simd/strips-inl.h"
#include "backends/cpu/simd/recurrence-inl.h"
// clang-format on

namespace wick::cpu::HWY_NAMESPACE {

constexpr Kernels kTable = {
    .name = HWY_TARGET == HWY_AVX3   ? "avx512"
            : HWY_TARGET == HWY_AVX2 ? "avx2"
            : kIsNeon                ? "neon"
                                     : "baseline",
    .lanes = kLanes,
    .tile_columns = kTileVectors * kLanes,
    .strip_tokens = kStripTokens,
    .strip_columns = kStripColumns,
    .fill = fill,
    .widen = widen,
    .widen_codes = widen_codes,
    .narrow = narrow,
    .transpose = transpose,
    .scan = scan,
    .unary = unary,
    .binary = binary,
    .shift_scale = shift_scale,
    .multiply_add = multiply_add,
    .rotate = rotate,
    .adamw = adamw,
    .sum = sum,
    .highest = highest,
    .find = find,
    .sum_exp = sum_exp,
    .count_above = count_above,
    .sum_above = sum_above,
    .normalize = normalize,
    .round_slices = round_slices,
    .highest_in_windows = highest_in_windows,
    .multiply = multiply,
    .multiply_gathered = multiply_gathered,
    .multiply_strip = multiply_strip,
    .dot_rows = dot_rows,
    .add_rows = add_rows,
    .softmax_columns = softmax_columns,
    .recur = recur,
};

}  // namespace wick::cpu::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::cpu {

// Highway's own dispatch can only be capped for the whole process, which may have other users.
std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> tables;
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX3
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) tables.push_back(&N_AVX3::kTable);
#endif
#if (HWY_TARGETS & ~HWY_STATIC_TARGET) & HWY_AVX2
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) tables.push_back(&N_AVX2::kTable);
#endif
  tables.push_back(&HWY_STATIC_DISPATCH(kTable));
  return tables;
}

}  // namespace wick::cpu
#endif
