wick_add_tests(training wick
  checkpoint_test.cpp language_model_test.cpp module_test.cpp optimizer_test.cpp)

add_executable(run_layers run_layers.cpp)
wick_configure(run_layers)
target_link_libraries(run_layers PRIVATE wick_core)
