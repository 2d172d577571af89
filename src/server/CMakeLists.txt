# Only the binary and its tests link this, so the users of wick::wick need no Boost.
add_library(wick_server STATIC)
wick_add_folders(wick_server server server/*)
wick_configure(wick_server)
target_link_libraries(wick_server PUBLIC wick PRIVATE Boost::headers Threads::Threads)
target_compile_definitions(wick_server PRIVATE
  BOOST_ASIO_NO_DEPRECATED WICK_VERSION="${PROJECT_VERSION}")
if(WIN32)
  target_link_libraries(wick_server PRIVATE ws2_32 mswsock)
endif()
