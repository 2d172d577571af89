wick_add_tests(core wick::core
  environment_test.cpp files_test.cpp messages_test.cpp shape_test.cpp tensor_test.cpp
  views_test.cpp)
