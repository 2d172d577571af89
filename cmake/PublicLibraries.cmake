# wick::wick, wick::core and wick::server: the static libraries, or else all the one shared library.
# Two shared ones would each have devices and a tape of their own, unless they exported those.
set(wick_archives wick wick_core)
if(WICK_BUILD_SERVER)
  list(PREPEND wick_archives wick_server)
endif()

if(BUILD_SHARED_LIBS OR (WICK_BUILD_TESTS AND NOT WIN32))
  wick_add_shared_library(wick_shared ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_libraries(wick_shared PRIVATE ${wick_archives})
  list(JOIN wick_archives , whole_archives)
  target_compile_features(wick_shared INTERFACE cxx_std_20)
  set_target_properties(wick_shared PROPERTIES OUTPUT_NAME wick EXPORT_NAME wick
    LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,${whole_archives})
  # CMake wants a source, to know which linker to use.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  target_sources(wick_shared PRIVATE ${PROJECT_BINARY_DIR}/empty.cpp)
endif()

foreach(archive IN LISTS wick_archives)
  get_target_property(name ${archive} EXPORT_NAME)
  if(BUILD_SHARED_LIBS)
    add_library(wick::${name} ALIAS wick_shared)
  else()
    add_library(wick::${name} ALIAS ${archive})
  endif()
endforeach()

if(BUILD_SHARED_LIBS)
  # MSVC would give the import library the same name.
  set_target_properties(wick PROPERTIES OUTPUT_NAME wick_static)
endif()
