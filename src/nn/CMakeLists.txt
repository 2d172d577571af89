target_sources(wick_core PRIVATE batch.cpp kv_cache.cpp layers.cpp rope.cpp self_attention.cpp weights.cpp)
