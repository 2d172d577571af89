# A user's project. It takes wick from the folder in WICK_FOLDER, or else an installed one.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(WICK_FOLDER)
  add_subdirectory(${WICK_FOLDER} wick)
else()
  find_package(wick 0.1 REQUIRED)
endif()

add_executable(generate main.cpp reply.cpp)
target_link_libraries(generate PRIVATE wick::wick)

if(NOT WICK_FOLDER)
  add_executable(serve serve.cpp)
  target_link_libraries(serve PRIVATE wick::server)
endif()

add_executable(tensors ../../../examples/tensors.cpp)
target_link_libraries(tensors PRIVATE wick::core)

add_executable(attention ../../../examples/attention.c)
target_link_libraries(attention PRIVATE wick::c)
