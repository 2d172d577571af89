# Finds Python and nanobind. Unless told otherwise, it prefers the environment of scripts/test.
if(NOT DEFINED Python_EXECUTABLE)
  set(cache $ENV{XDG_CACHE_HOME})
  if(NOT cache)
    set(cache $ENV{HOME}/.cache)
  endif()
  if(EXISTS ${cache}/wick/python/bin/python)
    set(Python_EXECUTABLE ${cache}/wick/python/bin/python)
  endif()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
if(NOT TARGET Python::SABIModule AND NOT WIN32)
  # CMake knows the stable ABI from 3.26 on. Outside Windows, it takes the same headers.
  add_library(Python::SABIModule ALIAS Python::Module)
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
wick_dependency(nanobind FIND 3.1 CONFIG URL https://github.com/wjakob/nanobind.git COMMIT v3.1.0)
