# The package is laid out in the build folder, under python/wick, so it can be imported from there.
include(${PROJECT_SOURCE_DIR}/cmake/Python.cmake)
set(package ${CMAKE_CURRENT_BINARY_DIR}/wick)

file(GLOB_RECURSE bindings CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(wick_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN wick ${bindings})
wick_configure(wick_python)
target_include_directories(wick_python PRIVATE src)
target_compile_definitions(wick_python PRIVATE WICK_VERSION="${PROJECT_VERSION}")
target_link_libraries(wick_python PRIVATE wick_server)
set_target_properties(wick_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
if(LINUX)
  # Another library in the process may bring its own fmt, or another wick.
  target_link_options(wick_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/wick CONFIGURE_DEPENDS
  wick/*.py wick/py.typed)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${package}/${source} DEPENDS wick/${source} COMMENT ""
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/wick/${source} ${package}/${source})
  list(APPEND copies ${package}/${source})
endforeach()
add_custom_target(wick_python_sources DEPENDS ${copies})
add_dependencies(wick_python wick_python_sources)

add_custom_command(OUTPUT ${package}/_core.pyi DEPENDS wick_python write_stub.py
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/write_stub.py ${NB_DIR} ${package}
  COMMENT "Writing the extension's type stub")
add_custom_target(wick_python_stub ALL DEPENDS ${package}/_core.pyi)

if(SKBUILD)
  # Libraries that were found outside the system's folders, as in a conda environment, stay there.
  set_target_properties(wick_python wick_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS wick_python DESTINATION wick COMPONENT python)
  install(FILES ${package}/_core.pyi DESTINATION wick COMPONENT python)
  install(TARGETS wick_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
