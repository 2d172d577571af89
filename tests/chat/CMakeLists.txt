wick_add_tests(chat wick
  call_syntax_test.cpp chat_template_test.cpp jinja_limits_test.cpp jinja_test.cpp
  reply_parser_test.cpp)
set_property(SOURCE jinja_test.cpp PROPERTY
  COMPILE_DEFINITIONS WICK_JINJA_CASES="${CMAKE_CURRENT_SOURCE_DIR}/jinja_cases.json")
