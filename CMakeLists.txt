cmake_minimum_required(VERSION 3.25)
project(wick VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A minimalist machine-learning framework, for CPUs and NVIDIA GPUs")

option(BUILD_SHARED_LIBS "Make wick::wick, wick::core and wick::server one shared library" OFF)
option(WICK_BUILD_CLI "Build the wick binary" ${PROJECT_IS_TOP_LEVEL})
option(WICK_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(WICK_BUILD_PYTHON "Build the Python package" ${WICK_BUILD_TESTS})
option(WICK_BUILD_SERVER "Build wick::server even without the binary and the Python package"
  ${PROJECT_IS_TOP_LEVEL})
option(WICK_BUILD_FUZZER "Build the libFuzzer program, with Clang, and no other test" OFF)
option(WICK_INSTALL "Add the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(WICK_WARNINGS_AS_ERRORS "Fail the build on any compiler warning" OFF)
option(WICK_UNITY_BUILD "Compile each folder as one file: faster from cold, slower after an edit" ON)
# The sanitizers' builds compile twice as fast without the optimizer, and ask for it only here.
set(WICK_HOT_OPTIONS "" CACHE STRING "Compiler options for the code in which tests spend their time")
mark_as_advanced(WICK_HOT_OPTIONS)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  else()
    message(WARNING "wick is very slow without optimization; configure with -DCMAKE_BUILD_TYPE=Release")
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Whatever the compiler's default, the static libraries link into any program or shared object.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported(LANGUAGES C CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(WICK_BUILD_CLI OR WICK_BUILD_PYTHON)
  set(WICK_BUILD_SERVER ON)
endif()

include(cmake/Platform.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# The static libraries are always built: the binary and the tests use more than is exported.

# Tensors, backends, ops, weight files, layers, training and the C API.
wick_add_library(wick_core core)
wick_link_privately(wick_core fmt::fmt hwy::hwy ZLIB::ZLIB)
target_link_libraries(wick_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
wick_add_folders(wick_core core core/os/${wick_system} ops formats nn optim)
foreach(folder backends/cpu backends/cuda runtime capi)
  add_subdirectory(src/${folder})
endforeach()

# Downloads, audio, text, models and the engine.
wick_add_library(wick wick)
target_link_libraries(wick PUBLIC wick_core)
wick_link_privately(wick CURL::libcurl PCRE2::8BIT utf8proc::utf8proc ${wick_crypto})
target_link_libraries(wick PRIVATE $<BUILD_INTERFACE:FFmpeg::headers>)
target_compile_definitions(wick PRIVATE WICK_USER_AGENT="wick/${PROJECT_VERSION}")
wick_add_folders(wick io text text/* engine models chat tasks tasks/*)

if(WICK_BUILD_SERVER)
  add_subdirectory(src/server)
endif()

include(cmake/PublicLibraries.cmake)

if(WICK_BUILD_CLI)
  add_subdirectory(src/cli)
endif()

if(WICK_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(WICK_INSTALL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(WICK_BUILD_FUZZER)
  add_subdirectory(tests/fuzz)
elseif(WICK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(bench)
  endif()
endif()
