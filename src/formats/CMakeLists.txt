target_sources(wick_core PRIVATE json.cpp)
