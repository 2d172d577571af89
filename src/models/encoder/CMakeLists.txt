target_sources(wick PRIVATE
  encoder.cpp encoder_config.cpp encoder_layer.cpp encoder_weights.cpp prediction_head.cpp
  relative_bias.cpp)
