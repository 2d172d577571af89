wick_add_tests(cpu wick_core
  attention_test.cpp integer_products_test.cpp kernels_test.cpp memory_test.cpp products_test.cpp
  thread_pool_test.cpp)

# Lets tests/reference/test_blocks.py quantize and dequantize with wick.
add_executable(convert_blocks convert_blocks.cpp)
wick_configure(convert_blocks)
target_link_libraries(convert_blocks PRIVATE wick_core)

# The other tests get the best instruction set. These run the rest that a machine can.
set(lesser_instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND lesser_instruction_sets avx2)
endif()
foreach(isa ${lesser_instruction_sets})
  add_test(NAME cpu_${isa} COMMAND cpu_test --gtest_filter=Products.*:CpuAttention.*)
  # Wider heads take most of the time, and run the same loops.
  add_test(NAME ops_${isa} COMMAND ops_test --gtest_filter=-*cuda*:Contract.*:*Sweep.*_dim???_*)
  set_tests_properties(cpu_${isa} ops_${isa} PROPERTIES ENVIRONMENT WICK_CPU_ISA=${isa})
endforeach()
