wick_add_tests(io wick
  hub_cache_test.cpp hub_client_test.cpp mock_hub.cpp model_source_test.cpp test_server.cpp)
