cmake_minimum_required(VERSION 3.25)
project(wick VERSION 0.1.0 LANGUAGES C CXX)

option(WICK_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(WICK_BUILD_PYTHON "Build the Python package" ${WICK_BUILD_TESTS})
option(WICK_BUILD_FUZZER "Build the libFuzzer program, with Clang, and no other test" OFF)
option(WICK_WARNINGS_AS_ERRORS "Fail the build on any compiler warning" OFF)
option(WICK_UNITY_BUILD "Compile each folder as one file: faster from cold, slower after an edit" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Tensors, backends, ops, weight files, layers, training and the C API.
wick_add_library(wick_core core)
target_link_libraries(wick_core PRIVATE hwy::hwy ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
foreach(folder core cpu cuda runtime ops formats nn training capi)
  add_subdirectory(src/${folder})
endforeach()

# Downloads, text, models and the engine.
wick_add_library(wick wick)
target_link_libraries(wick PUBLIC wick::core PRIVATE CURL::libcurl PCRE2::8BIT utf8proc::utf8proc)
foreach(folder io text models engine)
  add_subdirectory(src/${folder})
endforeach()

add_subdirectory(src/server)
add_subdirectory(src/cli)

if(WICK_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(WICK_BUILD_FUZZER)
  add_subdirectory(tests/fuzz)
elseif(WICK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
