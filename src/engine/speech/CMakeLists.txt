target_sources(wick PRIVATE
  languages.cpp loudness.cpp speech_model.cpp speech_tokens.cpp token_writer.cpp
  transcript_formats.cpp transcription.cpp window_text.cpp)
