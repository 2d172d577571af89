target_sources(wick PRIVATE
  audio_decoder.cpp audio_demuxer.cpp audio_file.cpp audio_mixer.cpp digest_${wick_system}.cpp
  ffmpeg.cpp gguf_choice.cpp http.cpp hub_cache.cpp hub_client.cpp hub_settings.cpp hub_source.cpp
  hub_url.cpp model_source.cpp output_guard.cpp partial_file.cpp png.cpp resampling.cpp)
target_compile_definitions(wick PRIVATE WICK_USER_AGENT="wick/${PROJECT_VERSION}")
