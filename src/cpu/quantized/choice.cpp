#include "cpu/quantized/products.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace wick::cpu {

std::vector<const IntegerKernels*> supported_integer_kernels() {
  std::vector<const IntegerKernels*> supported;
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C, and every one with AVX-512 BW has F, DQ and VL.
  if (__builtin_cpu_supports("avx512bw")) {
    if (__builtin_cpu_supports("avx512vnni")) supported.push_back(&kAvx512Vnni);
    supported.push_back(&kAvx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) supported.push_back(&kAvx2);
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
