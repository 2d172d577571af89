target_sources(wick PRIVATE
  architectures.cpp config.cpp export.cpp keys.cpp names.cpp preview.cpp rope.cpp sampling.cpp tensors.cpp
  windows.cpp)
