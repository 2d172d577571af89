target_sources(wick PRIVATE image_model.cpp image_recipe.cpp prompt_tokenizer.cpp)
