# A library of its own, so that a project which builds only wick::wick needs no Boost.
wick_add_library(wick_server server)
wick_add_folders(wick_server server server/*)
target_link_libraries(wick_server PUBLIC wick
  PRIVATE $<BUILD_INTERFACE:Boost::headers> Threads::Threads)
target_compile_definitions(wick_server PRIVATE
  BOOST_ASIO_NO_DEPRECATED WICK_VERSION="${PROJECT_VERSION}")
if(WIN32)
  target_link_libraries(wick_server PRIVATE ws2_32 mswsock)
endif()

# The chat page's files go into the library as text.
set(root ${CMAKE_CURRENT_SOURCE_DIR}/page)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${root} page/*.css page/*.html page/*.js page/*.svg)
list(TRANSFORM files PREPEND ${root}/ OUTPUT_VARIABLE paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedSources.cmake)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${files}" -DOUTPUT=${embedded}
    -DFOLDER=server/page -DNAMESPACE=wick::server::page -P ${script}
  DEPENDS ${script} ${paths}
  COMMENT "Embedding the chat page"
  VERBATIM)
target_sources(wick_server PRIVATE ${embedded})
