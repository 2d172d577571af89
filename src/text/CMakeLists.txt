target_sources(wick PRIVATE chat_template.cpp conversation.cpp)
add_subdirectory(jinja)
add_subdirectory(tokenizer)
