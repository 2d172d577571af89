# The examples see only the public API, as a user's program does.
function(wick_add_example name library)
  add_executable(${name}_example ${name}.cpp)
  target_link_libraries(${name}_example PRIVATE ${library})
endfunction()

wick_add_example(generate wick::wick)
wick_add_example(tensors wick::core)

add_test(NAME Example.Tensors COMMAND tensors_example)
set_tests_properties(Example.Tensors PROPERTIES PASS_REGULAR_EXPRESSION "^0.269 0.731 0.047 0.953")
