target_sources(wick_core PRIVATE
  inner_path.cpp json.cpp safetensors.cpp safetensors_header.cpp shard_index.cpp)
