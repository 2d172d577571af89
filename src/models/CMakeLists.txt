target_sources(wick PRIVATE
  checkpoint.cpp common_keys.cpp config_reader.cpp decoder.cpp decoder_config.cpp
  decoder_layer.cpp decoder_weights.cpp families.cpp generation_config.cpp quantization.cpp
  rope_config.cpp)
add_subdirectory(encoder)
add_subdirectory(gguf)
