# wick::wick and wick::core, which are the static libraries or else both the one shared library.
# Two shared ones would each have devices and a tape of their own, unless they exported those.
if(BUILD_SHARED_LIBS OR (WICK_BUILD_TESTS AND NOT WIN32))
  wick_add_shared_library(wick_shared ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_libraries(wick_shared PRIVATE wick)
  target_compile_features(wick_shared INTERFACE cxx_std_20)
  set_target_properties(wick_shared PROPERTIES OUTPUT_NAME wick EXPORT_NAME wick
    LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,wick,wick_core)
  # CMake wants a source, to know which linker to use.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  target_sources(wick_shared PRIVATE ${PROJECT_BINARY_DIR}/empty.cpp)
endif()

if(BUILD_SHARED_LIBS)
  add_library(wick::wick ALIAS wick_shared)
  add_library(wick::core ALIAS wick_shared)
  # MSVC would give the import library the same name.
  set_target_properties(wick PROPERTIES OUTPUT_NAME wick_static)
else()
  add_library(wick::wick ALIAS wick)
  add_library(wick::core ALIAS wick_core)
endif()
