// Loads a file or an index, and saves each tensor both as it is and, converted, as f32.

#include <cstdio>

#include "wick/error.h"
#include "wick/safetensors.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw wick::Error("usage: resave_safetensors INPUT OUTPUT");
  wick::TensorMap saved;
  for (const auto& [name, tensor] : wick::load_safetensors(argv[1])) {
    saved[name] = tensor;
    saved[name + ".f32"] = tensor.to(wick::DType::f32);
  }
  wick::save_safetensors(argv[2], saved, {{"format", "pt"}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
