wick_add_tests(models wick
  adapters_test.cpp config_test.cpp llama_test.cpp loaded_layers_test.cpp weights_test.cpp)
