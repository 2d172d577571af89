// The C++ side of own_model.py: own_model CONFIG DEVICE QUANTIZATION PROMPT_TOKENS NEW_TOKENS
#include "tasks/generate/benchmark.h"

// The model that is timed is the example's, as it stands.
#define main run_example  // NOLINT(readability-identifier-naming)
#include "../examples/olmo2.cpp"
#undef main

int main(int argc, char** argv) try {
  if (argc != 6)
    throw Error("usage: own_model CONFIG DEVICE QUANTIZATION PROMPT_TOKENS NEW_TOKENS");
  BenchmarkOptions options{.prompt_tokens = std::stoll(argv[4]), .new_tokens = std::stoll(argv[5])};
  options.generator.device = Device::open(argv[2]);
  options.generator.quantization = argv[3];
  options.generator.family = family<Olmo2>();
  std::cout << benchmark(argv[1], options).decode_tokens_per_s << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
