target_sources(wick_core PRIVATE cuda.cpp)
