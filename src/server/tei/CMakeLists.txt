target_sources(wick_server PRIVATE
  batcher.cpp errors.cpp fields.cpp hosted_tasks.cpp input_rules.cpp json_text.cpp
  large_answers.cpp pipeline.cpp request_metrics.cpp routes.cpp score_tasks.cpp status_routes.cpp
  token_routes.cpp vector_tasks.cpp)
