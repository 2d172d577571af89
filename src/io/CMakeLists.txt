target_sources(wick PRIVATE
  audio_decoder.cpp audio_demuxer.cpp audio_file.cpp audio_mixer.cpp ffmpeg.cpp
  gguf_choice.cpp http.cpp hub_cache.cpp hub_client.cpp hub_settings.cpp hub_source.cpp
  model_source.cpp partial_file.cpp png.cpp resampling.cpp)
target_compile_definitions(wick PRIVATE WICK_USER_AGENT="wick/${PROJECT_VERSION}")
target_sources(wick PRIVATE digest_${wick_system}.cpp hub_url.cpp output_guard.cpp)
wick_link_privately(wick ${wick_crypto})
