target_sources(wick_core PRIVATE
  bytes.cpp deflate.cpp elements.cpp gguf.cpp gguf_header.cpp gguf_metadata.cpp gguf_types.cpp
  inner_path.cpp json.cpp npy.cpp npy_header.cpp pickle.cpp pytorch.cpp pytorch_globals.cpp
  pytorch_names.cpp pytorch_storages.cpp safetensors.cpp safetensors_header.cpp shard_index.cpp
  weight_files.cpp zip_reader.cpp zip_writer.cpp)
