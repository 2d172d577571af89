#include "wick/dtype.h"

#include <array>

#include "core/blocks.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

struct DTypeInfo {
  std::string_view name;
  std::int64_t bytes;
  std::int64_t elements = 1;
};

template <typename Format>
constexpr DTypeInfo quantized(std::string_view name) {
  return {name, Format::kBytes, Format::kSize};
}

// In the order of the enum.
constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"f32", 4},
    {"f16", 2},
    {"bf16", 2},
    {"f64", 8},
    {"i64", 8},
    {"i32", 4},
    {"u8", 1},
    {"bool", 1},
    {"f8_e4m3", 1},
    quantized<blocks::q4_0>("q4_0"),
    quantized<blocks::q4_1>("q4_1"),
    quantized<blocks::q5_0>("q5_0"),
    quantized<blocks::q5_1>("q5_1"),
    quantized<blocks::q8_0>("q8_0"),
    quantized<blocks::q2_k>("q2_k"),
    quantized<blocks::q3_k>("q3_k"),
    quantized<blocks::q4_k>("q4_k"),
    quantized<blocks::q5_k>("q5_k"),
    quantized<blocks::q6_k>("q6_k"),
    quantized<blocks::iq4_nl>("iq4_nl"),
    quantized<blocks::mxfp4>("mxfp4"),
});

const DTypeInfo& info(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)); }

}  // namespace

std::string_view to_string(DType dtype) { return info(dtype).name; }

std::int64_t size_of(DType dtype) { return info(dtype).bytes; }

std::int64_t block_size(DType dtype) { return info(dtype).elements; }

std::int64_t byte_size(const Shape& shape, DType dtype) {
  if (!is_quantized(dtype)) return shape.numel() * size_of(dtype);
  if (shape.rank() == 0 || shape[shape.rank() - 1] % block_size(dtype) != 0) {
    fail("{}: the last size must be a multiple of {}, but the shape is {}", dtype,
         block_size(dtype), shape);
  }
  return shape.numel() / block_size(dtype) * size_of(dtype);
}

}  // namespace wick
