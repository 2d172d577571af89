add_executable(cpu_kernels cpu_kernels.cpp)
wick_configure(cpu_kernels)
target_link_libraries(cpu_kernels PRIVATE wick_core benchmark::benchmark)

add_executable(compile_attention compile_attention.cpp)
wick_configure(compile_attention)
target_link_libraries(compile_attention PRIVATE wick_core)

add_executable(token_masks token_masks.cpp)
wick_configure(token_masks)
target_link_libraries(token_masks PRIVATE wick)

add_executable(verify_step verify_step.cpp)
wick_configure(verify_step)
target_link_libraries(verify_step PRIVATE wick)

add_executable(own_model own_model.cpp)
wick_configure(own_model)
target_link_libraries(own_model PRIVATE wick::server)

find_library(WICK_CUPTI cupti HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES lib64)
if(WICK_CUPTI AND EXISTS ${WICK_CUDA_HEADERS}/cupti.h)
  add_library(kernel_trace MODULE kernel_trace.cpp)
  wick_configure(kernel_trace)
  target_include_directories(kernel_trace SYSTEM PRIVATE ${WICK_CUDA_HEADERS})
  target_link_libraries(kernel_trace PRIVATE ${WICK_CUPTI})
endif()
