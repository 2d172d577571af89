add_executable(cpu_kernels cpu_kernels.cpp)
wick_configure(cpu_kernels)
target_link_libraries(cpu_kernels PRIVATE wick::core benchmark::benchmark)
