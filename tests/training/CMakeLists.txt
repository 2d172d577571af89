wick_add_tests(training wick::wick
  checkpoint_test.cpp language_model_test.cpp module_test.cpp optimizer_test.cpp)
