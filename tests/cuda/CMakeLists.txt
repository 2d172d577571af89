wick_add_tests(cuda wick_op_cases
  compile_test.cpp context_test.cpp convolution_test.cpp declarations_test.cpp disk_cache_test.cpp
  library_test.cpp memory_pool_test.cpp)

# For the reference tests, which look for it beside the binary.
add_library(fake_nvrtc SHARED fake_nvrtc.cpp)
set_target_properties(fake_nvrtc PROPERTIES OUTPUT_NAME nvrtc SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fake_nvrtc)

# The toolkit's headers, where they exist, check wick's own declarations. Nothing links against it.
find_path(WICK_CUDA_HEADERS cublasLt.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(WICK_CUDA_HEADERS)
  target_include_directories(cuda_test SYSTEM PRIVATE ${WICK_CUDA_HEADERS})
  target_compile_definitions(cuda_test PRIVATE WICK_HAS_CUDA_HEADERS)
  find_path(WICK_CUDNN_HEADERS cudnn_graph.h HINTS ${WICK_CUDA_HEADERS})
  if(WICK_CUDNN_HEADERS)
    target_include_directories(cuda_test SYSTEM PRIVATE ${WICK_CUDNN_HEADERS})
    target_compile_definitions(cuda_test PRIVATE WICK_HAS_CUDNN_HEADERS)
  endif()
endif()
