wick_add_tests(embedding wick batch_runner_test.cpp embedder_test.cpp random_network.cpp)

# The embedding tests in tests/reference and bench/embed.py run this.
add_executable(embedder_driver driver.cpp)
wick_configure(embedder_driver)
target_link_libraries(embedder_driver PRIVATE wick)
if(NOT MSVC)
  # All that it times is in the library.
  target_compile_options(embedder_driver PRIVATE -O0)
endif()
