add_subdirectory(jinja)
add_subdirectory(tokenizer)
