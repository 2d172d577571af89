target_sources(wick_core PRIVATE
  atomic_file.cpp change.cpp correlation.cpp device.cpp dtype.cpp environment.cpp fail.cpp files.cpp
  interrupt.cpp layout.cpp mapped_file.cpp saved.cpp shape.cpp tape.cpp tensor.cpp)

set(os_sources file.cpp fork.cpp library.cpp pages.cpp process.cpp socket.cpp system.cpp)
if(NOT WIN32)
  list(APPEND os_sources cgroups.cpp free_memory.cpp)
endif()
list(TRANSFORM os_sources PREPEND os/${wick_system}/)
target_sources(wick_core PRIVATE ${os_sources})
