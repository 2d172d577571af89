add_executable(cpu_kernels cpu_kernels.cpp)
wick_configure(cpu_kernels)
target_link_libraries(cpu_kernels PRIVATE wick_core benchmark::benchmark)

add_executable(compile_attention compile_attention.cpp)
wick_configure(compile_attention)
target_link_libraries(compile_attention PRIVATE wick_core)

add_executable(token_masks token_masks.cpp)
wick_configure(token_masks)
target_link_libraries(token_masks PRIVATE wick)
