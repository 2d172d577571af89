target_sources(wick_core PRIVATE devices.cpp)
