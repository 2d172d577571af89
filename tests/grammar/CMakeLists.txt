wick_add_tests(grammar wick masks_test.cpp relaxing_test.cpp reply_test.cpp schema_test.cpp)

# tests/reference/test_structured_output.py runs this.
add_executable(grammar_driver driver.cpp)
wick_configure(grammar_driver)
target_link_libraries(grammar_driver PRIVATE wick)
