target_sources(wick PRIVATE model_source.cpp)
