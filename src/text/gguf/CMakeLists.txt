target_sources(wick PRIVATE
  export.cpp export_vocabulary.cpp import.cpp import_pipeline.cpp known_tokens.cpp probes.cpp
  splitters.cpp)
