target_sources(wick PRIVATE chat_settings.cpp chat_template.cpp conversation.cpp)
add_subdirectory(gguf)
add_subdirectory(jinja)
add_subdirectory(tokenizer)
