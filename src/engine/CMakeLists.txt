target_sources(wick PRIVATE
  benchmark.cpp cache_plan.cpp engine.cpp engine_options.cpp generator.cpp pages.cpp
  perplexity.cpp quantize.cpp request.cpp scheduler.cpp step_layout.cpp step_runner.cpp
  stop_filter.cpp text_files.cpp)
