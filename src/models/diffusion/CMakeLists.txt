target_sources(wick PRIVATE
  autoencoder.cpp blocks.cpp clip.cpp schedule.cpp unet.cpp unet_config.cpp)
