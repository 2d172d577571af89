target_sources(wick PRIVATE
  chat_encoding.cpp
  chat_fitting.cpp
  chat_messages.cpp
  chat_probes.cpp
  chat_settings.cpp
  chat_template.cpp
  conversation.cpp
  reasoning.cpp)
add_subdirectory(gguf)
add_subdirectory(grammar)
add_subdirectory(jinja)
add_subdirectory(tokenizer)
