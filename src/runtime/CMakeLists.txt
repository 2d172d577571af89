wick_add_folders(wick_core runtime)

# Nothing links the plugin: CPU ranks open it when they start.
if(PROJECT_IS_TOP_LEVEL AND NOT WIN32 AND NOT CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_C_FOUND)
  add_library(wick_mpi MODULE mpi/plugin.cpp)
  wick_configure(wick_mpi)
  target_link_libraries(wick_mpi PRIVATE MPI::MPI_C)
endif()
