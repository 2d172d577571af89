#include "wick/dtype.h"

#include <array>

#include "core/block_formats.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

struct DTypeInfo {
  std::string_view name;
  std::int64_t bytes;
  std::int64_t elements = 1;
};

#define WICK_DESCRIBE(name) {#name, blocks::name::kBytes, blocks::name::kSize},

// In the order of the enum.
constexpr auto kDTypes = std::to_array<DTypeInfo>({{"f32", 4},
                                                   {"f16", 2},
                                                   {"bf16", 2},
                                                   {"f64", 8},
                                                   {"i64", 8},
                                                   {"i32", 4},
                                                   {"u8", 1},
                                                   {"bool", 1},
                                                   {"f8_e4m3", 1},
                                                   WICK_BLOCK_FORMATS(WICK_DESCRIBE)});

#undef WICK_DESCRIBE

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
