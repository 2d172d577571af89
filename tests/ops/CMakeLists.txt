# The cases and their float64 references. Unlike the test programs, they need the optimizer.
add_library(wick_op_cases STATIC
  array.cpp attention_batches.cpp attention_cases.cpp attention_gradients.cpp
  attention_large_cases.cpp attention_reference.cpp attention_variants.cpp
  cache_code_cases.cpp cases.cpp
  experts_cases.cpp gradient_cases.cpp indexer_cases.cpp linear_cases.cpp lora_cases.cpp
  op_calls.cpp op_table.cpp op_table_runner.cpp recurrent_cases.cpp route_cases.cpp
  placement.cpp quantized_cases.cpp quantized_weights.cpp reference.cpp rotary_cases.cpp
  sampling_cases.cpp sampling_reference.cpp trials.cpp)
wick_configure(wick_op_cases)
target_include_directories(wick_op_cases PUBLIC ..)
target_link_libraries(wick_op_cases PUBLIC wick_core)
target_compile_options(wick_op_cases PRIVATE ${WICK_HOT_OPTIONS}
  $<$<CXX_COMPILER_ID:GNU>:-ftree-vectorize>)

wick_add_tests(ops wick_op_cases
  arguments_test.cpp attention_huge_test.cpp attention_sweep_test.cpp attention_test.cpp
  autograd_test.cpp capture_test.cpp contract_test.cpp convolution_test.cpp
  copy_test.cpp fp8_test.cpp fused_test.cpp
  gradients_test.cpp op_table_test.cpp printing_test.cpp register.cpp sampling_test.cpp
  semantics_test.cpp strict_backend.cpp trials_test.cpp)
