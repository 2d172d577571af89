#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/cpu/quantized/panels.h"
#include "backends/cpu/simd/kernels.h"

// The integer products of packed weights and rounded activations. Highway has no instructions for
// them, so each file in isa/ is compiled with flags of its own.
namespace wick::cpu {

/// out = x · panelᵀ.
struct PanelProduct {
  /// As many as keep their sums in the first-level cache.
  static constexpr Index kMaxTokens = 64;

  DType dtype;
  /// The first of the panel.
  PanelTile tile;
  /// [slices, tokens].
  const RoundedSlice* x;
  Index slices, tokens;
  /// [tokens, kPanelRows].
  Rows<float> out;
};

struct IntegerKernels {
  std::string_view name;
  void (*multiply)(const PanelProduct& product);
};

/// Each exists only in builds for its architecture.
extern const IntegerKernels kAvx512Vnni, kAvx512, kAvx2, kNeonDotProduct, kNeon, kBaseline;

/// The kernels that this processor can run, best first.
std::vector<const IntegerKernels*> supported_integer_kernels();

/// The best ones for the instruction set of `kernels()`, whose name theirs begins with.
const IntegerKernels& integer_kernels();

}  // namespace wick::cpu
