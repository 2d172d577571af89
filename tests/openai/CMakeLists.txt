wick_add_tests(openai wick_server choice_test.cpp request_test.cpp responder_test.cpp
  store_test.cpp)
