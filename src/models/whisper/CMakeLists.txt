target_sources(wick PRIVATE audio_encoder.cpp config.cpp log_mel.cpp text_decoder.cpp)
