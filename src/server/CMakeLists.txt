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
