#include "tasks/prequantized/coding.h"

#include <numeric>

#include "core/arithmetic.h"

namespace wick::prequantized {
namespace {

DType with_largest_blocks(const Coding& coding) {
  if (coding.code == Coding::Code::e4m3)
    return coding.has_fp8_inputs ? DType::fp8_w8a8 : DType::fp8_128;
  if (coding.code == Coding::Code::e2m1)
    return coding == Coding::nvfp4() ? DType::nvfp4_256 : DType::mxfp4;
  if (coding.offset == Coding::Offset::bias)
    return coding.bits == 4 ? DType::affine4_64 : DType::affine8_64;
  return coding.bits == 4 ? DType::int4_128 : DType::int8_128;
}

}  // namespace

Shape Coding::tiles_of(Shape weights) const {
  const auto divide = [](std::int64_t& size, std::int64_t tile) {
    size = tile == kWhole ? 1 : ceil_div(size, tile);
  };
  divide(weights[weights.rank() - 2], tile_rows);
  divide(weights[weights.rank() - 1], tile_columns);
  return weights;
}

std::optional<DType> Coding::dtype_for(std::int64_t columns) const {
  // A block has one scale, so it has to lie within a tile. Only NVFP4's holds several.
  const bool spans_tiles = *this == nvfp4() || tile_columns >= columns;
  return with_blocks_dividing(with_largest_blocks(*this),
                              spans_tiles ? columns : std::gcd(columns, tile_columns));
}

std::optional<DType> with_blocks_dividing(DType dtype, std::int64_t length) {
  if (length % block_size(dtype) == 0) return dtype;
  switch (dtype) {
    case DType::fp8_w8a8:
    case DType::fp8_128: return with_blocks_dividing(DType::fp8_32, length);
    case DType::nvfp4_256: return with_blocks_dividing(DType::nvfp4_64, length);
    case DType::int4_128: return with_blocks_dividing(DType::int4_32, length);
    case DType::int8_128: return with_blocks_dividing(DType::int8_32, length);
    case DType::affine4_64: return with_blocks_dividing(DType::affine4_32, length);
    case DType::affine8_64: return with_blocks_dividing(DType::affine8_32, length);
    default: return std::nullopt;
  }
}

}  // namespace wick::prequantized
