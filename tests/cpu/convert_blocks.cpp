// Converts the tensors in a safetensors file, each to or from the dtype that is its name:
// "q4_0" as u8 is blocks to dequantize, and as floats is values to quantize.

#include <cstdio>

#include "core/tensor_impl.h"
#include "wick/error.h"
#include "wick/safetensors.h"

using wick::DType;

int main(int argc, char** argv) try {
  if (argc != 3) throw wick::Error("usage: convert_blocks INPUT OUTPUT");
  wick::TensorMap converted;
  for (const auto& [name, x] : wick::load_safetensors(argv[1])) {
    for (auto dtype = DType::q4_0; is_quantized(dtype);
         dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
      if (name != to_string(dtype)) continue;
      converted[name] = x.dtype() == DType::u8 ? reinterpret(x, dtype).to(DType::f32)
                                               : reinterpret(x.to(dtype), DType::u8);
    }
  }
  wick::save_safetensors(argv[2], converted);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
