wick_add_folders(wick_core backends/cpu backends/cpu/quantized backends/cpu/simd)

# The integer products are compiled once for each instruction set that the architecture may have.
function(wick_add_integer_kernels name)
  target_sources(wick_core PRIVATE quantized/isa/${name}.cpp)
  set_source_files_properties(quantized/isa/${name}.cpp TARGET_DIRECTORY wick_core
    PROPERTIES COMPILE_OPTIONS "${ARGN}" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

wick_add_integer_kernels(baseline)
if(MSVC AND CMAKE_SYSTEM_PROCESSOR STREQUAL "AMD64")
  wick_add_integer_kernels(avx2 /arch:AVX2)
  wick_add_integer_kernels(avx512 /arch:AVX512)
  wick_add_integer_kernels(avx512_vnni /arch:AVX512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  wick_add_integer_kernels(avx2 -mavx2 -mfma -mf16c)
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  wick_add_integer_kernels(avx512 ${avx512_flags})
  wick_add_integer_kernels(avx512_vnni ${avx512_flags} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  wick_add_integer_kernels(neon)
  wick_add_integer_kernels(neon_dot_product -march=armv8.2-a+dotprod)
endif()
# Highway includes this file anew for each instruction set.
set_source_files_properties(simd/kernels.cpp TARGET_DIRECTORY wick_core
  PROPERTIES COMPILE_OPTIONS "${WICK_HOT_OPTIONS}" SKIP_UNITY_BUILD_INCLUSION ON)
