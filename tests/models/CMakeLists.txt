wick_add_tests(models wick config_test.cpp decoder_test.cpp weights_test.cpp)
