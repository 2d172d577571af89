# The embedding tests in tests/reference and bench/embed.py run this.
add_executable(embedder_driver driver.cpp)
wick_configure(embedder_driver)
target_link_libraries(embedder_driver PRIVATE wick::wick)
if(NOT MSVC)
  # All that it times is in the library.
  target_compile_options(embedder_driver PRIVATE -O0)
endif()
