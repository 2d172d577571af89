#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/elements.h"
#include "backends/cpu/fp8.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

void store_group(const Elements& values, DType dtype, std::uint8_t* codes, const Elements& scales) {
  float buffer[kScaleGroup];
  const float* x = read(values, kScaleGroup, buffer);
  // By their bits, sizes are in order, and NaN is the highest.
  std::uint32_t size = 0;
  for (Index i = 0; i < kScaleGroup; ++i)
    size = std::max(size, std::bit_cast<std::uint32_t>(std::abs(x[i])));
  const float largest = StoreCodesArgs::largest_code(dtype);
  float scale = std::bit_cast<float>(size) / largest;
  write(&scale, 1, scales);
  read_into(scales, 1, &scale);
  for (Index i = 0; i < kScaleGroup; ++i) {
    const float level = scale > 0 ? std::clamp(x[i] / scale, -largest, largest) : 0;
    codes[i] = dtype == DType::u8
                   ? static_cast<std::uint8_t>(std::lrint(level) + StoreCodesArgs::kIntegerZero)
                   : fp8::narrow(level);
  }
}

}  // namespace

bool store_codes(const StoreCodesArgs& args) {
  constexpr Index kWorkPerCode = 16;
  const Index width = args.values.size(1);
  const Elements values(args.values);
  const Elements scales(args.scales);
  auto* const codes = data_as<std::uint8_t>(args.codes);
  const DType dtype = args.codes.dtype();
  parallel_for(args.values.size(0), kWorkPerCode * width, [&](Index begin, Index end) {
    for (Index token = begin; token < end; ++token) {
      const Index row = data_as<int>(args.rows)[token];
      if (row < 0 || row >= args.codes.size(0)) continue;
      for (Index i = 0; i < width; i += kScaleGroup) {
        const Index at = row * width + i;
        store_group(values + (token * width + i), dtype, codes + at, scales + at / kScaleGroup);
      }
    }
  });
  return true;
}

}  // namespace wick::cpu
