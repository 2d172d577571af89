wick_add_tests(cpu wick::core
  attention_test.cpp kernels_test.cpp memory_test.cpp products_test.cpp thread_pool_test.cpp)
