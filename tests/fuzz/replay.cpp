// fuzz_replay TARGET FILE...
//
// Runs a fuzz target without libFuzzer, and prints a line for each file that it refuses.

#include <iostream>
#include <span>

#include "core/fail.h"
#include "core/files.h"
#include "targets.h"

int main(int argc, char** argv) try {
  constexpr std::int64_t kMaxInputBytes = std::int64_t{1} << 30;
  if (argc < 3) wick::fail("usage: fuzz_replay TARGET FILE...");
  const wick::fuzz::Target target = wick::fuzz::find_target(argv[1]);
  for (const char* file : std::span(argv + 2, argv + argc)) {
    const std::string input = wick::read_file(file, kMaxInputBytes);
    try {
      target(input);
    } catch (const wick::Error& error) {
      std::cout << file << ": " << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
