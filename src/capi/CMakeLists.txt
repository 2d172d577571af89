# Compiled once, for wick::core and for a shared library that exports nothing else.
add_library(wick_capi OBJECT attention.cpp operands.cpp status.cpp)
wick_configure(wick_capi)
target_sources(wick_core PRIVATE $<TARGET_OBJECTS:wick_capi>)

wick_add_shared_library(wick_c ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(wick::c ALIAS wick_c)
# Its structs carry their sizes, so a program runs with every later release.
set_target_properties(wick_c PROPERTIES EXPORT_NAME c SOVERSION 0)
target_sources(wick_c PRIVATE $<TARGET_OBJECTS:wick_capi> $<$<PLATFORM_ID:Windows>:exports.def>)
target_link_libraries(wick_c PRIVATE wick_core)
