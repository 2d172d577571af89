wick_add_tests(capi wick_core c_api_test.cpp)
add_dependencies(ctest_programs wick_c)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_test(NAME CApi.ExportsNothingElse
    COMMAND ${CMAKE_NM} --dynamic --defined-only --format=just-symbols $<TARGET_FILE:wick_c>)
  set_tests_properties(CApi.ExportsNothingElse PROPERTIES
    PASS_REGULAR_EXPRESSION "^(wick_[a-z_]+\n)+$")
endif()
