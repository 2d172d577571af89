wick_add_tests(backend "wick;wick_op_cases" composed_ops_test.cpp offload_test.cpp
  primitive_models_test.cpp)
