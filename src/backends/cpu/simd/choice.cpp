#include <algorithm>
#include <array>

#include "backends/cpu/simd/kernels.h"
#include "core/environment.h"
#include "core/fail.h"

namespace wick::cpu {

const Kernels& choose_kernels(std::span<const Kernels* const> supported, std::string_view cap) {
  constexpr std::array<std::string_view, 4> kBestFirst = {"avx512", "avx2", "neon", "baseline"};
  const auto rank = [&](std::string_view name) { return std::ranges::find(kBestFirst, name); };
  if (rank(cap) == kBestFirst.end()) {
    fail("WICK_CPU_ISA: expected avx512, avx2, neon or baseline, but got {}", quote(cap));
  }
  for (const Kernels* table : supported) {
    if (rank(table->name) >= rank(cap)) return *table;
  }
  return *supported.back();
}

const Kernels& kernels() {
  static const Kernels* const chosen = [] {
    const auto supported = supported_kernels();
    const auto cap = env("WICK_CPU_ISA");
    return cap ? &choose_kernels(supported, *cap) : supported.front();
  }();
  return *chosen;
}

}  // namespace wick::cpu
