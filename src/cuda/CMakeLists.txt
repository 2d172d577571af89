target_sources(wick_core PRIVATE
  api/cublas_lt.cpp api/cudnn.cpp api/driver.cpp api/nccl.cpp api/nvrtc.cpp api/search_path.cpp
  api/shared_library.cpp
  backend.cpp blas.cpp child_compiler.cpp collectives.cpp compiler.cpp context.cpp cuda.cpp
  disk_cache.cpp dnn.cpp dnn_descriptors.cpp driver_gpu.cpp dry_run_gpu.cpp index_faults.cpp
  kernel.cpp kernel_set.cpp memory_pool.cpp staging.cpp streams.cpp target.cpp
  launch/activated_gemm.cpp launch/attention.cpp launch/attention_backward.cpp
  launch/attention_decode.cpp launch/attention_hopper.cpp launch/attention_mma.cpp
  launch/attention_problem.cpp launch/convolution.cpp launch/elementwise.cpp launch/experts.cpp
  launch/group_norm.cpp launch/linear.cpp launch/matmul.cpp launch/packed_linear.cpp
  launch/pooling.cpp launch/reduce.cpp launch/repack.cpp launch/rotary.cpp launch/rows.cpp
  launch/sample.cpp launch/sort.cpp launch/user.cpp launch/wgmma.cpp)

# Device code goes into the library as text, to be compiled where it runs.
set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${root} kernels/*.cuh kernels/*.h)
list(APPEND kernels core/adamw_step.h core/blocks.h core/functions.h core/noise.h core/sampling_row.h
  core/window.h)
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
