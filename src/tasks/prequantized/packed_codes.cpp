#include "tasks/prequantized/packed_codes.h"

#include <array>
#include <cstring>

#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick::prequantized {

void unpack(const std::uint8_t* packed, int bits, std::span<std::uint8_t> codes) {
  if (bits == 8) {
    std::memcpy(codes.data(), packed, codes.size());
    return;
  }
  // A fixed count, into memory that nothing aliases, is what compilers vectorize.
  constexpr std::size_t kRun = 32;
  std::size_t done = 0;
  for (; done + kRun <= codes.size(); done += kRun) {
    std::array<std::uint8_t, kRun> run;
    for (std::size_t i = 0; i < kRun / 2; ++i) {
      run[2 * i] = packed[done / 2 + i] & 15;
      run[2 * i + 1] = packed[done / 2 + i] >> 4;
    }
    std::memcpy(&codes[done], run.data(), kRun);
  }
  for (; done < codes.size(); ++done) codes[done] = packed[done / 2] >> done % 2 * 4 & 15;
}

StoredTensor unpacked(const StoredTensor& words, int bits, std::int64_t count) {
  Shape shape = words.shape();
  shape[shape.rank() - 1] *= codes_per_word(bits);
  const auto unpack_all = [=](const Tensor& stored) {
    const Tensor packed = stored.contiguous();
    Tensor codes = Tensor::empty(shape, DType::u8);
    unpack(data_as<const std::uint8_t>(packed), bits,
           std::span(data_as<std::uint8_t>(codes), codes.numel()));
    return codes;
  };
  return words.transformed(shape, DType::u8, unpack_all).narrow(-1, 0, count);
}

StoredTensor as_unsigned(const StoredTensor& bytes) {
  return bytes.transformed(bytes.shape(), DType::u8, [](const Tensor& x) { return x + 128; });
}

}  // namespace wick::prequantized
