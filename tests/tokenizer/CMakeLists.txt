wick_add_tests(tokenizer wick decode_test.cpp encode_test.cpp load_test.cpp pattern_test.cpp)

# The tokenizer tests in tests/reference and bench/tokenizer.py run this.
add_executable(tokenizer_driver driver.cpp)
wick_configure(tokenizer_driver)
target_link_libraries(tokenizer_driver PRIVATE wick)
