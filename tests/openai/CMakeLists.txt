wick_add_tests(openai wick_server
  choice_test.cpp dialect_test.cpp reply_parser_test.cpp request_test.cpp responder_test.cpp)
