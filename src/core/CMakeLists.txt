target_sources(wick_core PRIVATE
  correlation.cpp child_process.cpp device.cpp dtype.cpp environment.cpp fail.cpp files.cpp interrupt.cpp layout.cpp
  saved.cpp shape.cpp tape.cpp tensor.cpp)
