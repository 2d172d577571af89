add_executable(tokenizer_driver driver.cpp)
wick_configure(tokenizer_driver)
target_link_libraries(tokenizer_driver PRIVATE wick::wick)
