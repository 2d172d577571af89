wick_add_tests(core wick_core
  environment_test.cpp files_test.cpp messages_test.cpp shape_test.cpp tensor_test.cpp
  views_test.cpp)
if(NOT WIN32)
  target_sources(core_test PRIVATE free_memory_test.cpp)
endif()
