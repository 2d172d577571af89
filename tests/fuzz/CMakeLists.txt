if(NOT WICK_BUILD_FUZZER)
  # tests/reference/test_fuzz.py runs the seeds through this.
  add_executable(fuzz_replay replay.cpp targets.cpp)
  wick_configure(fuzz_replay)
  target_link_libraries(fuzz_replay PRIVATE wick::wick)
  return()
endif()

# Only the parsers are built. The linker drops those of their functions that need more of wick.
set(sources "$<TARGET_PROPERTY:wick_core,SOURCES>;$<TARGET_PROPERTY:wick,SOURCES>")
set(parsers "/src/(core/|formats/(json|gguf_|safetensors_)|text/(conversation|[a-z]+/))")
add_library(wick_parsers STATIC "$<FILTER:${sources},INCLUDE,${parsers}>")
wick_configure(wick_parsers)
target_include_directories(wick_parsers PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_options(wick_parsers PUBLIC -fsanitize=fuzzer-no-link -ffunction-sections -fdata-sections)
target_link_libraries(wick_parsers PRIVATE PCRE2::8BIT utf8proc::utf8proc)

add_executable(fuzzer fuzzer.cpp targets.cpp)
wick_configure(fuzzer)
target_link_libraries(fuzzer PRIVATE wick_parsers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)
