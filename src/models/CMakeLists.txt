target_sources(wick PRIVATE
  checkpoint.cpp config_reader.cpp decoder.cpp decoder_config.cpp generation_config.cpp
  quantization.cpp)
