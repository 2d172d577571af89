target_sources(wick_core PRIVATE
  device.cpp dtype.cpp environment.cpp fail.cpp files.cpp layout.cpp shape.cpp tensor.cpp views.cpp)
