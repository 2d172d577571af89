target_sources(wick PRIVATE
  basic_layers.cpp checkpoint.cpp common_keys.cpp config_reader.cpp decoder.cpp decoder_config.cpp
  decoder_layer.cpp decoder_weights.cpp families.cpp generation_config.cpp quantization.cpp
  rope_config.cpp
  sharding.cpp token_rules.cpp)
foreach(folder diffusion encoder gguf whisper)
  add_subdirectory(${folder})
endforeach()
