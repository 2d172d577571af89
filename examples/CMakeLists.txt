# The examples see only the public API, as a user's program does.
function(wick_add_example name library)
  add_executable(${name}_example ${name}.cpp)
  target_link_libraries(${name}_example PRIVATE ${library})
endfunction()

wick_add_example(digits wick::core)
wick_add_example(embed wick::wick)
wick_add_example(generate wick::wick)
wick_add_example(gpt wick::core)
wick_add_example(image wick::wick)
wick_add_example(lora wick::wick)
wick_add_example(olmo2 wick::server)
wick_add_example(tensors wick::core)
wick_add_example(transcribe wick::wick)
wick_add_example(tutorial wick::core)

add_test(NAME Example.Tensors COMMAND tensors_example)
set_tests_properties(Example.Tensors PROPERTIES PASS_REGULAR_EXPRESSION "^0.269 0.731 0.047 0.953")

wick_add_example(custom_op wick::core)
add_test(NAME Example.CustomOp COMMAND custom_op_example)
set_tests_properties(Example.CustomOp PROPERTIES
  PASS_REGULAR_EXPRESSION "-0.2919,  0.0000,  1.7081.*0.0907, 1.0000, 1.9093")

add_executable(attention_example attention.c)
target_link_libraries(attention_example PRIVATE wick::c)
set_target_properties(attention_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(attention_example PRIVATE $<$<C_COMPILER_ID:GNU,Clang>:-pedantic-errors>)
add_test(NAME Example.Attention COMMAND attention_example)
set_tests_properties(Example.Attention PROPERTIES
  PASS_REGULAR_EXPRESSION "^out 1.000 2.340 3.510, grad_v 1.578 0.918 0.503")

add_dependencies(ctest_programs tensors_example custom_op_example attention_example)
