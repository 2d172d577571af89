target_sources(wick PRIVATE
  autoencoder.cpp blocks.cpp clip.cpp schedule.cpp schedule_config.cpp unet.cpp unet_config.cpp)
