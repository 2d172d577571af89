target_sources(wick_core PRIVATE
  batch.cpp heads.cpp kv_cache.cpp layers.cpp mlp.cpp random_weights.cpp rope.cpp
  self_attention.cpp stored_tensor.cpp weights.cpp)
