#include <hwy/targets.h>

#include "backends/cpu/quantized/products.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(_M_X64)
#include <intrin.h>
#endif

namespace wick::cpu {

#if defined(__x86_64__) || defined(_M_X64)
static bool has_avx512_vnni() {
#if defined(_M_X64)
  constexpr int kVnniBit = 11;
  int registers[4];
  __cpuidex(registers, 7, 0);
  return (registers[2] >> kVnniBit & 1) != 0;
#else
  return __builtin_cpu_supports("avx512vnni");
#endif
}
#endif

std::vector<const IntegerKernels*> supported_integer_kernels() {
  std::vector<const IntegerKernels*> supported;
#if defined(__x86_64__) || defined(_M_X64)
  // Highway's AVX2 has FMA and F16C, and its AVX3 has BW, DQ and VL.
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) {
    if (has_avx512_vnni()) supported.push_back(&kAvx512Vnni);
    supported.push_back(&kAvx512);
  }
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) supported.push_back(&kAvx2);
#elif defined(__aarch64__)
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) supported.push_back(&kNeonDotProduct);
#elif defined(__ARM_FEATURE_DOTPROD)
  supported.push_back(&kNeonDotProduct);
#endif
  supported.push_back(&kNeon);
#endif
  supported.push_back(&kBaseline);
  return supported;
}

const IntegerKernels& integer_kernels() {
  static const IntegerKernels* const chosen = [] {
    for (const IntegerKernels* table : supported_integer_kernels()) {
      if (table->name.starts_with(kernels().name)) return table;
    }
    return &kBaseline;
  }();
  return *chosen;
}

}  // namespace wick::cpu
