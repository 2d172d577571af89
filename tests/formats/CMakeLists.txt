wick_add_tests(formats wick_core
  gguf_test.cpp json_test.cpp numpy_test.cpp pytorch_test.cpp safetensors_test.cpp)

# Lets tests/reference/test_safetensors.py pass files through wick.
add_executable(resave_safetensors resave_safetensors.cpp)
wick_configure(resave_safetensors)
target_link_libraries(resave_safetensors PRIVATE wick_core)
