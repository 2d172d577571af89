wick_add_tests(engine wick
  benchmark_test.cpp cache_plan_test.cpp dry_run_test.cpp engine_test.cpp families_test.cpp
  generation_service_test.cpp generator_test.cpp model_test.cpp
  ranks_test.cpp recurrent_test.cpp rehearsal_test.cpp
  scheduler_test.cpp sources_test.cpp speculation_test.cpp stop_filter_test.cpp)
