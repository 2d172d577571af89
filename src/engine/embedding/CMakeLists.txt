target_sources(wick PRIVATE
  batch_layout.cpp batch_runner.cpp dense_module.cpp embedder.cpp embedding_model.cpp network.cpp
  outputs.cpp pooling.cpp recipe.cpp sentence_files.cpp tokenizing_queue.cpp)
