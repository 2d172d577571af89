wick_add_folders(wick_core backends/cuda backends/cuda/api backends/cuda/launch)

# Device code goes into the library as text, to be compiled where it runs.
set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${root} kernels/*.cuh kernels/*.h)
list(APPEND kernels core/adamw_step.h core/blocks.h core/functions.h core/grid_blocks.h core/grids.h
  core/noise.h core/sampling_row.h core/window.h)
list(TRANSFORM kernels PREPEND ${root}/ OUTPUT_VARIABLE kernel_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedSources.cmake)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${kernels}" -DOUTPUT=${embedded} -P ${script}
  DEPENDS ${script} ${kernel_paths}
  COMMENT "Embedding the CUDA kernels"
  VERBATIM)
add_library(wick_kernels OBJECT ${embedded})
wick_configure(wick_kernels)
target_sources(wick_core PRIVATE $<TARGET_OBJECTS:wick_kernels>)
