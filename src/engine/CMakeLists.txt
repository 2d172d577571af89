target_sources(wick PRIVATE
  benchmark.cpp cache_plan.cpp engine.cpp engine_options.cpp followers.cpp generation_service.cpp
  generator.cpp generator_loader.cpp language_model.cpp pages.cpp perplexity.cpp prefix_cache.cpp
  prompt_order.cpp quantize.cpp rehearsal.cpp reply_text.cpp request.cpp scheduler.cpp slot_sampler.cpp
  step_layout.cpp step_runner.cpp stop_filter.cpp text_files.cpp)
foreach(folder embedding image speech)
  add_subdirectory(${folder})
endforeach()
