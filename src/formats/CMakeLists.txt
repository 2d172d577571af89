target_sources(wick_core PRIVATE
  gguf.cpp gguf_header.cpp gguf_metadata.cpp gguf_types.cpp inner_path.cpp json.cpp npy.cpp
  safetensors.cpp safetensors_header.cpp shard_index.cpp)
