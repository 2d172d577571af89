include(GoogleTest)

add_library(wick_test_support STATIC support/devices.cpp support/files.cpp
  support/primitive_backend.cpp support/tiny_model.cpp)
wick_configure(wick_test_support)
target_include_directories(wick_test_support PUBLIC .)
target_link_libraries(wick_test_support PUBLIC wick_core GTest::gmock GTest::gtest_main rapidcheck)

# All that ctest runs, without the drivers, examples and benchmarks that only pytest does.
add_custom_target(ctest_programs)

# One program per folder, so that a GPU machine can be handed just the ones it needs.
function(wick_add_tests name library)
  add_executable(${name}_test ${ARGN})
  wick_configure(${name}_test)
  wick_use_utf8(${name}_test)
  add_dependencies(ctest_programs ${name}_test)
  target_link_libraries(${name}_test PRIVATE ${library} wick_test_support)
  if(NOT MSVC)
    # Test bodies gain nothing from the optimizer, and compile three times as fast without it.
    target_compile_options(${name}_test PRIVATE -O0)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${name})
endfunction()

set(folders backend capi chat core cpu cuda embedding engine formats fuzz grammar media models
  openai ops tokenizer training)
if(NOT WIN32)
  # Their peers are written for POSIX's sockets.
  list(APPEND folders io server)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
