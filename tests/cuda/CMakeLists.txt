wick_add_tests(cuda wick_op_cases
  compile_test.cpp context_test.cpp convolution_test.cpp declarations_test.cpp disk_cache_test.cpp
  library_test.cpp memory_pool_test.cpp)

# Stand-ins for NVIDIA's libraries. Tests copy them from bin/fakes, under the names that they try.
foreach(fake cublas_lt driver nvrtc)
  add_library(fake_${fake} MODULE fakes/${fake}.cpp)
  target_include_directories(fake_${fake} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(fake_${fake} PROPERTIES PREFIX "" OUTPUT_NAME ${fake}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fakes WINDOWS_EXPORT_ALL_SYMBOLS ON)
  add_dependencies(cuda_test fake_${fake})
endforeach()
target_compile_definitions(cuda_test PRIVATE WICK_FAKE_DRIVER="$<TARGET_FILE:fake_driver>")

# The toolkit's headers, where they exist, check wick's own declarations. Nothing links against it.
find_path(WICK_CUDA_HEADERS cublasLt.h HINTS ENV WICK_CUDA_HEADERS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include)
if(WICK_CUDA_HEADERS)
  target_include_directories(cuda_test SYSTEM PRIVATE ${WICK_CUDA_HEADERS})
  target_compile_definitions(cuda_test PRIVATE WICK_HAS_CUDA_HEADERS)
endif()
