wick_add_tests(server wick_server
  answers_test.cpp batcher_test.cpp client.cpp http_limits_test.cpp http_test.cpp library_test.cpp
  router_test.cpp traffic_test.cpp)
