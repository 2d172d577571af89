add_executable(wick_cli
  bench.cpp
  chat.cpp
  console.cpp
  doctor.cpp
  embed.cpp
  generate.cpp
  image.cpp
  inputs.cpp
  main.cpp
  parser.cpp
  perplexity.cpp
  precompile.cpp
  process_${wick_system}.cpp
  quantize.cpp
  reply.cpp
  serve.cpp
  serve_flags.cpp
  serve_log.cpp
  shared_flags.cpp
  tensor_parallel.cpp
  terminal_${wick_system}.cpp
  tokenize.cpp
  transcribe.cpp
  values.cpp)
wick_configure(wick_cli)
wick_use_utf8(wick_cli)
target_link_libraries(wick_cli PRIVATE wick_server CLI11::CLI11)
set_target_properties(wick_cli PROPERTIES OUTPUT_NAME wick)
if(TARGET wick_mpi)
  add_dependencies(wick_cli wick_mpi)
endif()

set_property(SOURCE parser.cpp PROPERTY COMPILE_DEFINITIONS WICK_VERSION="${PROJECT_VERSION}")
if(NOT MSVC)
  # CLI11 runs once, for a millisecond, and takes far longer to optimize.
  set_property(SOURCE parser.cpp PROPERTY COMPILE_OPTIONS -O0)
endif()
